//! The routes, and what each takes. `openapi.json` describes them for programs.

use crate::serve::map;

pub const DESCRIPTION: &str = include_str!("openapi.json");

#[derive(Clone, Copy)]
pub enum Route {
    Points,
    Point,
    Queries,
    Query,
    Search,
    Stream,
    Metrics,
    Health,
    Description,
    MapState,
    MapFind,
    MapFile(map::File),
}

/// Each route with its path, its methods and its parameters.
pub const ROUTES: [(Route, &str, &str, &[&str]); 11] = [
    (Route::Points, "/points", "POST", &[]),
    (Route::Point, "/points/{*id}", "GET, HEAD, DELETE", &[]),
    (Route::Queries, "/queries", "GET, HEAD, POST", &[]),
    (Route::Query, "/queries/{*id}", "GET, HEAD, PUT, DELETE", &[]),
    (Route::Search, "/search", "POST", &[]),
    (Route::Stream, "/stream", "GET, HEAD", &["query", "point"]),
    (Route::Metrics, "/metrics", "GET, HEAD", &[]),
    (Route::Health, "/healthz", "GET, HEAD", &[]),
    (Route::Description, "/openapi.json", "GET, HEAD", &[]),
    (Route::MapState, "/map/state", "GET, HEAD", &["box", "select", "point", "rows", "have"]),
    (Route::MapFind, "/map/find", "GET, HEAD", &["text"]),
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_description_has_exactly_the_public_routes() {
        let description: Value = serde_json::from_str(DESCRIPTION).unwrap();
        assert_eq!(description["info"]["version"], env!("CARGO_PKG_VERSION"));
        let mut described = BTreeSet::new();
        for (path, item) in description["paths"].as_object().unwrap() {
            for (method, operation) in item.as_object().unwrap().iter().filter(|(name, _)| *name != "parameters") {
                let parameters = operation["parameters"].as_array().into_iter().flatten();
                let names = parameters.filter(|it| it["in"] == "query").map(|it| it["name"].as_str().unwrap());
                described.insert((path.clone(), method.to_uppercase(), names.collect::<Vec<_>>()));
            }
        }
        let public = ROUTES.into_iter().filter(|(_, path, ..)| !path.starts_with("/map/"));
        let routes = public.flat_map(|(_, path, methods, parameters)| {
            let methods = methods.split(", ").filter(|&method| method != "HEAD");
            methods.map(move |method| (path.replace('*', ""), method.to_owned(), parameters.to_vec()))
        });
        assert_eq!(described, routes.collect());
    }
}
