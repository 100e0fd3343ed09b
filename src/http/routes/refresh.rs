//! `POST /refresh`.

use axum::extract::State;
use axum::http::StatusCode;

use crate::cluster::Event;
use crate::http::app_state::SharedState;

/// Makes the ranker scan, on whichever node it runs. It does not wait for the scan.
pub async fn request_refresh(State(state): State<SharedState>) -> StatusCode {
    let state = state.load_full();
    state.events.publish(Event::Refresh { fingerprint: state.config.fingerprint.clone() }).await;
    StatusCode::ACCEPTED
}
