//! Receives a request's body, within the limits on its size and its time.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;

use encoding_rs::Encoding;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::fault::quoted;
use crate::serve::bodies::Body;
use crate::serve::limits;
use crate::serve::refusal::Refusal;
use crate::source::Format;

const TYPES: [(&str, Format); 10] = [
    ("application/x-ndjson", Format::JsonLines),
    ("application/ndjson", Format::JsonLines),
    ("application/jsonl", Format::JsonLines),
    ("application/x-jsonlines", Format::JsonLines),
    ("application/json", Format::Json),
    ("application/geo+json", Format::Json),
    ("application/geo+json-seq", Format::Json),
    ("text/csv", Format::Csv),
    ("application/csv", Format::Csv),
    ("text/tab-separated-values", Format::Tsv),
];

pub fn format(headers: &HeaderMap) -> Result<Format, Refusal> {
    let given = content_type(headers).next().unwrap_or_default();
    let known = TYPES.iter().find(|(name, _)| given.eq_ignore_ascii_case(name));
    known.map(|&(_, format)| format).ok_or_else(|| {
        let choices = "application/x-ndjson, application/json, application/geo+json or text/csv";
        unsupported(format!("the Content-Type is {}, and must be {choices}", quoted(given)))
    })
}

fn charset(headers: &HeaderMap) -> Result<Option<&'static Encoding>, Refusal> {
    let mut parameters = content_type(headers).filter_map(|parameter| parameter.split_once('='));
    let label = parameters.find(|(name, _)| name.eq_ignore_ascii_case("charset")).map(|(_, label)| label);
    let encoding = |label: &str| {
        Encoding::for_label_no_replacement(label.trim_matches('"').as_bytes())
            .ok_or_else(|| unsupported(format!("the charset {} is not known", quoted(label))))
    };
    label.map(encoding).transpose()
}

fn content_type(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().split(';').map(str::trim)
}

fn unsupported(message: String) -> Refusal {
    Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
}

/// Refuses a body by what the headers say of it, before any of it is read.
pub fn check_headers(headers: &HeaderMap, body: &Incoming) -> Result<(), Refusal> {
    if body.size_hint().lower() > limits::BODY_BYTES as u64 {
        return Err(too_large());
    }
    match headers.get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity") {
        Some(encoding) => Err(unsupported(format!("the Content-Encoding is {}: send it plain", quoted(encoding)))),
        None => Ok(()),
    }
}

fn too_large() -> Refusal {
    let message = format!("the body is beyond the limit of {} MiB: send it in parts", limits::BODY_BYTES >> 20);
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// The body's share of the `budget` is taken as the bytes come, so that a slow client holds little.
pub async fn receive(headers: &HeaderMap, mut body: Incoming, budget: &Arc<Semaphore>) -> Result<Body, Refusal> {
    let encoding = charset(headers)?;
    let take = |bytes: usize| {
        (Arc::clone(budget).try_acquire_many_owned(bytes as u32))
            .map_err(|_| Refusal::unavailable("the server holds as many bodies as it can: try again"))
    };
    let (mut bytes, mut share, deadline) = (Vec::new(), take(0)?, Instant::now() + limits::WHOLE_BODY);
    loop {
        let next = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx));
        let frame = match timeout_at(deadline.min(Instant::now() + limits::SILENCE), next).await {
            Ok(Some(Ok(frame))) => frame,
            Ok(None) => return Ok(Body { bytes: bytes.into(), encoding, _share: Some(Arc::new(share)) }),
            Ok(Some(Err(_))) => return Err(Refusal::bad("the body is cut short or malformed")),
            Err(_) => return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")),
        };
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limits::BODY_BYTES {
            return Err(too_large());
        }
        share.merge(take(data.len())?);
        bytes.extend_from_slice(&data);
    }
}
