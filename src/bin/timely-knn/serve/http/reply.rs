//! Responses: their headers, and bodies that are whole or go on.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::serve::refusal::Refusal;

pub const JSON: &str = "application/json";

pub type Reply = Response<Content>;

pub enum Content {
    Whole(Option<Bytes>),
    Stream {
        parts: mpsc::Receiver<io::Result<Bytes>>,
        /// The task that writes the parts. Dropping it ends the task, when the client leaves.
        _writer: JoinSet<()>,
    },
}

impl Body for Content {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        let next = match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready(bytes.take().map(Ok)),
            Self::Stream { parts, .. } => parts.poll_recv(cx),
        };
        next.map(|bytes| bytes.map(|bytes| bytes.map(Frame::data)))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Stream { .. } => SizeHint::new(),
        }
    }
}

fn of(content_type: &'static str, content: Content) -> Reply {
    let mut reply = Response::new(content);
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        // Replies hold users' text, which no browser may take for a page.
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    reply.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    reply
}

pub fn whole(content_type: &'static str, bytes: impl Into<Bytes>) -> Reply {
    of(content_type, Content::Whole(Some(bytes.into())))
}

/// An error breaks the connection, so that the client cannot take a part for the whole.
pub type Writer = mpsc::Sender<io::Result<Bytes>>;

/// A body that `write` sends for as long as it and the client last.
pub fn stream<F: Future<Output = ()> + Send + 'static>(
    content_type: &'static str,
    write: impl FnOnce(Writer) -> F,
) -> Reply {
    let ((sender, parts), mut writer) = (mpsc::channel(1), JoinSet::new());
    writer.spawn(write(sender));
    let mut reply = of(content_type, Content::Stream { parts, _writer: writer });
    // Otherwise nginx, which is often what adds TLS, holds events back.
    reply.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    reply
}

pub fn refusal(Refusal { status, message }: Refusal) -> Reply {
    let mut reply = whole(JSON, serde_json::json!({ "error": message }).to_string());
    *reply.status_mut() = status;
    let hint = match status {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };
    reply.headers_mut().extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
    reply
}
