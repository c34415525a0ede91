//! From a method and a path to a reply.

use std::sync::Arc;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_SECURITY_POLICY, HeaderValue, IF_NONE_MATCH};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use timely_knn::dynamic::Id;
use tokio::sync::Semaphore;

use super::access::{Access, Credentials, Need};
use super::origins::{Origins, is_preflight};
use super::reply::{self, JSON, Reply};
use super::table::{DESCRIPTION, ROUTES, Route};
use super::{stream, upload};
use crate::fault::quoted;
use crate::serve::client::Client;
use crate::serve::events::Filter;
use crate::serve::listing::Listing;
use crate::serve::locks::lock;
use crate::serve::refusal::Refusal;
use crate::serve::{limits, map, metrics};

pub struct Routes {
    client: Client,
    access: Access,
    origins: Origins,
    router: matchit::Router<Target<'static>>,
    /// What the map's page may load.
    policy: HeaderValue,
    /// A permit for each byte of the bodies that are in progress.
    bodies: Arc<Semaphore>,
}

/// Any route takes this parameter, since an `EventSource` sends no headers.
const TOKEN_PARAMETER: &str = "access_token";

/// What a request's path leads to.
#[derive(Clone, Copy)]
struct Target<'a> {
    route: Route,
    methods: &'static str,
    /// `None` for the page's files, whose addresses browsers and links add to.
    parameters: Option<&'static [&'static str]>,
    /// Still percent-encoded.
    id: &'a str,
}

impl Routes {
    pub fn new(client: Client, access: Access) -> Result<Self> {
        let policy = map::policy(client.shared.settings.tiles.as_deref())?.try_into()?;
        let mut router = matchit::Router::new();
        for (route, path, methods, parameters) in ROUTES {
            router.insert(path, Target { route, methods, parameters: Some(parameters), id: "" })?;
        }
        let origins = Origins::new(&client.shared.settings.origins)?;
        Ok(Self { client, access, origins, router, policy, bodies: Arc::new(Semaphore::new(limits::BODIES_BYTES)) })
    }

    pub async fn respond(&self, request: Request<Incoming>) -> Reply {
        let (request, body) = request.into_parts();
        let path = request.uri.path();
        let found =
            self.router.at(path).map(|found| Target { id: found.params.get("id").unwrap_or(""), ..*found.value });
        let file = |file| Target { route: Route::MapFile(file), methods: "GET, HEAD", parameters: None, id: "" };
        let route = found.ok().or_else(|| map::file(path).map(file));
        let mut reply = self.carry_out(route, &request, body).await.unwrap_or_else(reply::refusal);
        if let Some(route) = route.filter(|_| reply.status() == StatusCode::METHOD_NOT_ALLOWED) {
            reply.headers_mut().insert(ALLOW, HeaderValue::from_static(route.methods));
        }
        self.origins.add_headers(&request, reply.headers_mut());
        reply
    }

    async fn carry_out(&self, target: Option<Target<'_>>, request: &Parts, body: Incoming) -> Result<Reply, Refusal> {
        let (client, headers, method) = (&self.client, &request.headers, &request.method);
        let has_allowed_origin = self.origins.of(request).is_some();
        let need = match target.map(|target| target.route) {
            _ if is_preflight(request) && has_allowed_origin => return Ok(reply::whole(JSON, "")),
            _ if is_preflight(request) => {
                return Err(Refusal::new(StatusCode::FORBIDDEN, "this origin is not allowed: see --allow-origin"));
            }
            Some(Route::Health | Route::Description | Route::MapFile(_)) => Need::Nothing,
            Some(Route::Search) => Need::Reading,
            _ if method == Method::GET || method == Method::HEAD => Need::Reading,
            _ => Need::Writing,
        };
        // No token has a space, so that was a plus.
        let token_in_address = parameter(request, TOKEN_PARAMETER).pop().map(|token| token.replace(' ', "+"));
        self.access.admit(request, Credentials { token_in_address, has_allowed_origin }, need)?;
        let Target { route, methods, parameters, id } = target.ok_or_else(|| {
            let known =
                "/points, /points/ID, /queries, /queries/ID, /search, /stream, /metrics, /healthz, /openapi.json and /";
            let path = quoted(request.uri.path().split('&').next().unwrap_or_default());
            Refusal::new(StatusCode::NOT_FOUND, format!("there is no {path}: the routes are {known}"))
        })?;
        if !methods.split(", ").any(|allowed| method == allowed) {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes {methods}")));
        }
        parameters.map_or(Ok(()), |known| check_parameters(request, known))?;
        upload::check_headers(headers, &body)?;
        let body = upload::receive(headers, body, &self.bodies);
        let json = match route {
            Route::Points => {
                let format = upload::format(headers)?;
                client.post_points(body.await?, format).await?
            }
            Route::Point if method == Method::DELETE => client.delete_point(Id::from_text(&decode(id)?)).await?,
            Route::Point => client.get_point(Id::from_text(&decode(id)?)).await?,
            Route::Queries if method == Method::POST => {
                let format = upload::format(headers)?;
                client.post_queries(body.await?, format).await?
            }
            Route::Queries => return Ok(list(Listing::start(client).await?)),
            Route::Query if method == Method::PUT => {
                let is_new = headers.get(IF_NONE_MATCH).is_some_and(|value| value == "*");
                client.put_query(decode(id)?, body.await?, is_new).await?
            }
            Route::Query if method == Method::DELETE => client.delete_query(Id::from_text(&decode(id)?)).await?,
            Route::Query => client.get_query(Id::from_text(&decode(id)?)).await?,
            Route::Search => client.search(body.await?).await?,
            Route::Health => client.health().map(|()| "{}".into())?,
            Route::Description => DESCRIPTION.into(),
            Route::Stream => {
                let filter = Filter::new(&parameter(request, "query"), &parameter(request, "point"));
                return stream::subscribe(client, filter, headers).await;
            }
            Route::Metrics => {
                let subscribers = limits::SUBSCRIBERS - client.shared.subscribers.available_permits();
                let webhook = client.shared.delivery.get().map(|delivery| *lock(&delivery.progress));
                let text = lock(&client.shared.metrics).text(subscribers, webhook, client.shared.history.end());
                return Ok(reply::whole(metrics::CONTENT_TYPE, text));
            }
            Route::MapFind => {
                let text = parameter(request, "text").concat();
                client.ask(move |view| map::find(view, &text)).await?
            }
            Route::MapState => {
                let wanted = map::Wanted::new(|name| parameter(request, name))?;
                let state = client.ask(move |view| map::state(view, &wanted)).await?;
                return Ok(reply::whole("application/octet-stream", state));
            }
            Route::MapFile(file) => {
                let mut reply = reply::whole(file.content_type, file.text);
                reply.headers_mut().insert(CONTENT_SECURITY_POLICY, self.policy.clone());
                return Ok(reply);
            }
        };
        Ok(reply::whole(JSON, json))
    }
}

fn list(mut listing: Listing) -> Reply {
    reply::stream("application/x-ndjson", |writer| async move {
        while let Some(page) = listing.next_page().await.transpose() {
            let has_failed = page.is_err();
            if writer.send(page.map_err(|why| std::io::Error::other(why.message))).await.is_err() || has_failed {
                return;
            }
        }
    })
}

fn decode(text: &str) -> Result<String, Refusal> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| Refusal::bad("the address is not percent-encoded UTF-8"))
}

fn parameters(request: &Parts) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
}

fn check_parameters(request: &Parts, known: &[&str]) -> Result<(), Refusal> {
    let Some((name, _)) = parameters(request).find(|(name, _)| name != TOKEN_PARAMETER && !known.contains(&&**name))
    else {
        return Ok(());
    };
    let known = if known.is_empty() { "none".to_owned() } else { known.join("=, ") + "=" };
    Err(Refusal::bad(format!("the parameter {} is not known: this route takes {known}", quoted(&*name))))
}

/// Each value that the address has for this name.
fn parameter(request: &Parts, name: &str) -> Vec<String> {
    parameters(request).filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()).collect()
}
