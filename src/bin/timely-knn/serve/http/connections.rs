//! Accepts connections up to a limit, and closes those that are idle or slow.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Sleep, sleep, timeout};

use super::routes::Routes;
use crate::serve::limits;

/// How long a refused client may go on sending. Closing on unread bytes would reset it before it has read why.
const LINGER: Duration = Duration::from_secs(2);

pub async fn accept(listener: TcpListener, routes: Arc<Routes>) {
    let room = Arc::new(Semaphore::new(limits::CONNECTIONS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is out of files, or the client has left already.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        match Arc::clone(&room).try_acquire_owned() {
            Ok(place) => {
                let routes = Arc::clone(&routes);
                tokio::spawn(async move {
                    serve(stream, &routes).await;
                    drop(place);
                });
            }
            Err(_) => turn_away(stream),
        }
    }
}

/// Answers 503 to a connection beyond the limit, without waiting for its client.
fn turn_away(stream: TcpStream) {
    let body = format!(r#"{{"error":"the server has its limit of {} connections"}}"#, limits::CONNECTIONS);
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: application/json";
    let reply = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    drop(stream.into_std().and_then(|mut stream| io::Write::write_all(&mut stream, reply.as_bytes())));
}

/// Serves one connection. Its errors concern only its client, and are dropped.
async fn serve(mut stream: TcpStream, routes: &Arc<Routes>) {
    drop(stream.set_nodelay(true));
    let service = service_fn(|request| {
        let routes = Arc::clone(routes);
        async move { Ok::<_, Infallible>(routes.respond(request).await) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits::SILENCE).max_buf_size(limits::HEAD_BYTES);
    drop(http.serve_connection(TokioIo::new(WriteTimeout { stream: &mut stream, stalled: None }), service).await);
    drop(stream.shutdown().await);
    drop(timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await);
}

/// A stream whose writes fail once the client has taken nothing for too long.
struct WriteTimeout<'a> {
    stream: &'a mut TcpStream,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for WriteTimeout<'_> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for WriteTimeout<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(mut self: Pin<&mut Self>, cx: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        if let written @ Poll::Ready(_) = Pin::new(&mut self.stream).poll_write_vectored(cx, parts) {
            self.stalled = None;
            return written;
        }
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(limits::SILENCE))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    /// Otherwise hyper would copy each reply into a buffer of its connection.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
