//! The accept loop. It replaces `axum::serve`, which has no connection timeouts, no connection
//! limit and no timeout for draining.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection_timeout::TimeoutStream;
use super::error::ApiError;
use crate::resilience::Backoff;
use crate::telemetry::{ErrorLog, Metrics};

const MAX_HEADER_BYTES: usize = 16 * 1024;
const MAX_CONNECTIONS: u64 = 50_000;
/// The file descriptors that are reserved for the database, Redis, the admin routes and rejections.
const RESERVED_FILE_COUNT: u64 = 512;
const MAX_CONCURRENT_REJECTIONS: usize = 64;
const BACKLOG: u32 = 4096;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const REJECTION_TIMEOUT: Duration = Duration::from_millis(250);
const INITIAL_ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(10);
const MAX_ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    // Accepted connections inherit it, which saves each a system call.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Raises the process's limit on open files as far as allowed, and returns the number of public
/// connections that fit within it.
pub fn compute_connection_limit() -> usize {
    let file_limit =
        rlimit::increase_nofile_limit(MAX_CONNECTIONS + RESERVED_FILE_COUNT).unwrap_or(1024);
    file_limit.saturating_sub(RESERVED_FILE_COUNT).max(file_limit / 4).min(MAX_CONNECTIONS) as usize
}

/// Accepts connections and passes their requests to `handle_request`. Connections beyond
/// `connection_limit` get a 503. Once `shutdown` is cancelled, it waits up to `DRAIN_TIMEOUT` for
/// the requests in flight.
pub async fn serve<H, F>(
    listener: TcpListener,
    handle_request: H,
    connection_limit: usize,
    metrics: Arc<Metrics>,
    error_log: &ErrorLog,
    shutdown: CancellationToken,
) where
    H: Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    let (mut connections, mut rejections) = (JoinSet::new(), JoinSet::new());
    let mut backoff = Backoff::new(INITIAL_ACCEPT_RETRY_DELAY, MAX_ACCEPT_RETRY_DELAY);
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                error_log.warn(format!("cannot accept a connection: {error}"));
                backoff.wait().await;
                continue;
            }
        };
        backoff.reset();
        while connections.try_join_next().or_else(|| rejections.try_join_next()).is_some() {}
        if connections.len() < connection_limit {
            // Each has a child token, because polling one shared token would contend on its mutex.
            connections.spawn(serve_connection(
                stream,
                handle_request.clone(),
                metrics.clone(),
                shutdown.child_token(),
            ));
        } else {
            metrics.shed_connections.inc();
            if rejections.len() < MAX_CONCURRENT_REJECTIONS {
                rejections.spawn(reject_connection(stream, connection_limit));
            }
        }
    }
    drop(listener);
    let _ =
        timeout(DRAIN_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
}

/// Serves HTTP/1 on `stream` until the client closes it, it times out, or `shutdown` is cancelled.
async fn serve_connection<H, F>(
    stream: TcpStream,
    handle_request: H,
    metrics: Arc<Metrics>,
    shutdown: CancellationToken,
) where
    H: Fn(Request<Incoming>) -> F,
    F: Future<Output = Response>,
{
    metrics.http_connections.inc();
    let (stream, request_in_flight) = TimeoutStream::new(stream);
    let service = service_fn(|request: Request<Incoming>| {
        request_in_flight.set();
        let response = match count_header_bytes(&request) {
            0..=MAX_HEADER_BYTES => handle_request(request).left_future(),
            _ => async { reject_large_headers() }.right_future(),
        };
        response.never_error()
    });
    let mut builder = http1::Builder::new();
    // hyper rejects headers far above `MAX_HEADER_BYTES` itself, with no message.
    builder.header_read_timeout(None).max_header_size(4 * MAX_HEADER_BYTES).half_close(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        () = shutdown.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    metrics.http_connections.dec();
}

/// Returns the approximate size of the request target and the headers as they were sent.
fn count_header_bytes(request: &Request<Incoming>) -> usize {
    let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let lines = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
    target + lines.sum::<usize>()
}

fn reject_large_headers() -> Response {
    let message = "the request's headers are over the limit of 16 KB";
    ApiError::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message).into_response()
}

/// Writes a 503 without parsing the request, so that shedding load costs almost nothing.
async fn reject_connection(mut stream: TcpStream, connection_limit: usize) {
    let body =
        format!(r#"{{"error":"this node is at its limit of {connection_limit} connections"}}"#);
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\ncache-control: no-store\r\n\
         retry-after: 1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let write_and_close = async {
        stream.write_all(response.as_bytes()).await?;
        stream.shutdown().await?;
        // Closing with the request unread would reset the connection, and lose the response.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(REJECTION_TIMEOUT, write_and_close).await;
}
