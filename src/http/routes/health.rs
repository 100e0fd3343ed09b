//! `GET /healthz` and `GET /readyz`.

use axum::extract::State;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};

use crate::http::app_state::SharedState;
use crate::http::error::ApiError;

/// Whether the process runs.
#[utoipa::path(get, path = "/healthz", operation_id = "healthz", tag = "public", responses(
    (status = 200, description = "It does.", body = String),
))]
pub async fn get_liveness() -> Response {
    ([(CACHE_CONTROL, "no-store")], "ok\n").into_response()
}

/// Whether the node has lists to serve, even stale ones.
#[utoipa::path(get, path = "/readyz", operation_id = "readyz", tag = "public", responses(
    (status = 200, description = "It has.", body = String),
    (status = 503, description = "Not yet.", body = ApiError),
))]
pub async fn get_readiness(State(state): State<SharedState>) -> Result<Response, ApiError> {
    state.load().snapshots.get_current_snapshot().ok_or_else(ApiError::no_snapshot)?;
    Ok(get_liveness().await)
}
