//! `GET /status`.

use axum::Json;
use axum::extract::State;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use serde_json::json;

use crate::http::app_state::SharedState;
use crate::runtime::unix_time_millis;

/// Returns the node's role, version, last error, hot keys and component states as JSON.
pub async fn get_status(State(state): State<SharedState>) -> impl IntoResponse {
    let state = state.load();
    let cards = state.cards.as_ref();
    let mut status = json!({
        "role": state.status.get_role_name(),
        "fingerprint": state.config.fingerprint,
        "version": state.snapshots.get_current_snapshot().map(|snapshot| snapshot.version),
        "last_error": state.error_log.last_error(),
        "hot_keys": cards.map_or_default(|cards| cards.local_cache().hot_keys.get_top_keys(unix_time_millis())),
    });
    for (name, component_state) in state.status.get_component_states() {
        status[name] = component_state.name().into();
    }
    ([(CACHE_CONTROL, "no-store")], Json(status))
}
