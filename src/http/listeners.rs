//! Connects each of the two listeners to its router.

use std::sync::Arc;

use axum::http::Request;
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::app_state::SharedState;
use super::cors::CorsHeaders;
use super::routes::{ReloadRequest, build_admin_router, build_public_router};
use super::server::{compute_connection_limit, serve};

const ADMIN_CONNECTION_LIMIT: usize = 128;

/// Serves the public routes, with CORS headers, until `shutdown` is cancelled.
pub async fn serve_public(listener: TcpListener, state: SharedState, shutdown: CancellationToken) {
    let (metrics, error_log) = (state.load().metrics.clone(), state.load().error_log.clone());
    let context = Arc::new((build_public_router(state.clone()), state));
    let handle_request = move |request: Request<Incoming>| {
        let context = context.clone();
        async move {
            let (router, state) = &*context;
            let cors_headers = CorsHeaders::for_request(&state.load().config.cors, &request);
            if let Some(response) = cors_headers.respond_to_preflight(&request) {
                return response;
            }
            let Ok(response) = router.clone().call(request).await;
            cors_headers.add_to(response)
        }
    };
    serve(listener, handle_request, compute_connection_limit(), metrics, &error_log, shutdown)
        .await;
}

/// Serves the admin routes until `shutdown` is cancelled. `POST /reload` sends to `reload_sender`.
pub async fn serve_admin(
    listener: TcpListener,
    state: SharedState,
    reload_sender: mpsc::Sender<ReloadRequest>,
    shutdown: CancellationToken,
) {
    let (metrics, error_log) = (state.load().metrics.clone(), state.load().error_log.clone());
    let router = build_admin_router(state, reload_sender);
    let handle_request = move |request: Request<Incoming>| {
        let response = router.clone().call(request);
        async move { response.await.unwrap_or_else(|never| match never {}) }
    };
    serve(listener, handle_request, ADMIN_CONNECTION_LIMIT, metrics, &error_log, shutdown).await;
}
