//! Tells browsers which other sites' pages may call the server.

use anyhow::{Context, Result};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Uri};

pub struct Origins(Vec<String>);

impl Origins {
    /// Spells each origin as a browser does.
    pub fn new(given: &[String]) -> Result<Self> {
        let origin = |text: &str| {
            let uri: Uri = text.to_lowercase().parse().ok()?;
            let (scheme, host) = (uri.scheme_str()?, uri.authority()?.as_str());
            let usual_port = [("http", ":80"), ("https", ":443")].into_iter().find(|(name, _)| *name == scheme)?.1;
            let is_bare = uri.path() == "/" && uri.query().is_none() && !host.contains(['*', '@']);
            is_bare.then(|| format!("{scheme}://{}", host.strip_suffix(usual_port).unwrap_or(host)))
        };
        let wrong = "--allow-origin takes one site with no path, such as https://example.org or http://localhost:3000";
        given.iter().map(|text| origin(text).context(wrong)).collect::<Result<_>>().map(Self)
    }

    /// The request's origin, if it is allowed.
    pub fn of<'a>(&self, request: &'a Parts) -> Option<&'a HeaderValue> {
        request.headers.get(header::ORIGIN).filter(|&origin| self.0.iter().any(|allowed| origin == allowed))
    }

    pub fn add_headers(&self, request: &Parts, reply: &mut HeaderMap) {
        let Some(origin) = self.of(request) else { return };
        reply.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        let more: &[_] = match is_preflight(request) {
            true => &[
                (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD, POST, PUT, DELETE"),
                (
                    header::ACCESS_CONTROL_ALLOW_HEADERS,
                    "authorization, cache-control, content-type, if-none-match, last-event-id",
                ),
                (header::ACCESS_CONTROL_MAX_AGE, "600"),
            ],
            false => &[(header::ACCESS_CONTROL_EXPOSE_HEADERS, "retry-after")],
        };
        let all = more.iter().cloned().chain([(header::VARY, "origin")]);
        reply.extend(all.map(|(name, value)| (name, HeaderValue::from_static(value))));
    }
}

/// A browser asks this first, and without the token.
pub fn is_preflight(request: &Parts) -> bool {
    request.method == Method::OPTIONS && request.headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}
