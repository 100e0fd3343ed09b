//! Maps each path to its handler.

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use tokio::sync::mpsc;

use super::reload::ReloadRequest;
use super::{
    articles, assets, auth, boards, health, invalidate, metrics, ranking, refresh, reload, status,
};
use crate::http::app_state::SharedState;
use crate::http::error::ApiError;

pub fn build_public_router(state: SharedState) -> Router {
    let router = Router::new()
        .route("/ranking", get(ranking::get_ranking))
        .route("/boards", get(boards::list_boards))
        .route("/articles/{id}", get(articles::get_article))
        .route("/healthz", get(health::get_liveness))
        .route("/readyz", get(health::get_readiness))
        .merge(assets::build_router());
    add_fallbacks(router).with_state(state)
}

pub fn build_admin_router(
    state: SharedState,
    reload_sender: mpsc::Sender<ReloadRequest>,
) -> Router {
    let router = Router::new()
        .route("/status", get(status::get_status))
        .route("/refresh", post(refresh::request_refresh))
        .route("/invalidate", post(invalidate::invalidate_articles))
        .route("/reload", post(reload::request_reload).with_state(reload_sender))
        // The token applies only to the routes above.
        .route_layer(from_fn_with_state(state.clone(), auth::require_admin_token))
        .route("/metrics", get(metrics::get_metrics));
    add_fallbacks(router).with_state(state)
}

/// Makes `router` respond to an unknown path or method with a JSON error.
fn add_fallbacks(router: Router<SharedState>) -> Router<SharedState> {
    router.fallback(async || ApiError::not_found("no such route")).method_not_allowed_fallback(
        async |method: Method| {
            let message = format!("this route does not accept {method}");
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, message)
        },
    )
}
