//! `POST /reload`.

use axum::extract::State;
use axum::http::StatusCode;
use tokio::sync::{mpsc, oneshot};

use crate::http::error::ApiError;

/// A request to reload the config, as the channel for its result. An error holds the reason.
pub type ReloadRequest = oneshot::Sender<Result<(), String>>;

/// Makes the node reload its config file, and waits for the result.
pub async fn request_reload(
    State(reload_sender): State<mpsc::Sender<ReloadRequest>>,
) -> Result<StatusCode, ApiError> {
    let (request, result) = oneshot::channel();
    let _ = reload_sender.send(request).await;
    let result = result.await.map_err(|_| ApiError::unavailable("the node is stopping"))?;
    result.map(|()| StatusCode::NO_CONTENT).map_err(ApiError::bad_request)
}
