//! `POST /invalidate`.

use std::fmt::Display;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cluster::{DeliveryScope, Event, MAX_IDS_PER_EVENT};
use crate::http::app_state::SharedState;
use crate::http::error::ApiError;
use crate::ranking::id::{self, Id, MAX_ID_BYTES};
use crate::resilience::with_timeout;

const MAX_BODY_BYTES: usize = 1024 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// Tells every node that the articles in `body` changed. Responds with 503 if the config has a
/// Redis and the event reached only this node.
pub async fn invalidate_articles(
    State(state): State<SharedState>,
    body: Body,
) -> Result<StatusCode, ApiError> {
    let body = with_timeout("reading the body", BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES))
        .await
        .map_err(|error| ApiError::new(StatusCode::REQUEST_TIMEOUT, error.to_string()))?
        .map_err(|_| {
            let message = "the body is over the limit of 1 MB, or truncated";
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        })?;
    let ids = parse_ids(&body).map_err(ApiError::bad_request)?;
    let state = state.load_full();
    if !ids.is_empty()
        && state.events.publish(Event::Changed(ids)).await == DeliveryScope::ThisNode
        && state.config.redis.is_some()
    {
        return Err(ApiError::unavailable(
            "the ids could not be written to Redis, so only this node has them; try again",
        ));
    }
    Ok(StatusCode::ACCEPTED)
}

/// Parses a body such as `{"ids": ["42", 43]}`. The error is a message for the client.
fn parse_ids(body: &[u8]) -> Result<Vec<Id>, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request<'a> {
        /// Raw, so that an integer of over 64 bits keeps its digits.
        #[serde(borrow)]
        ids: Vec<&'a RawValue>,
    }
    let format_syntax_error = |cause: &dyn Display| {
        format!(
            r#"the body must be like {{"ids": ["42", 43]}}, with at most {MAX_IDS_PER_EVENT} ids: {cause}"#
        )
    };
    let body = body.trim_prefix("\u{feff}".as_bytes());
    // serde would also deserialize the struct from an array, such as `[["42"]]`.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(format_syntax_error(&"it is not a JSON object"));
    }
    let Request { ids } =
        serde_json::from_slice(body).map_err(|error| format_syntax_error(&error))?;
    if ids.len() > MAX_IDS_PER_EVENT {
        let id_count = ids.len();
        return Err(format!(
            "{id_count} ids are over the limit of {MAX_IDS_PER_EVENT} in one request"
        ));
    }
    let parse_id = |(index, json): (usize, &RawValue)| {
        let integer = id::is_canonical_integer(json.get()).then(|| json.get().into());
        let id = integer.or_else(|| serde_json::from_str::<Id>(json.get()).ok());
        id.filter(|id| id::is_valid(id)).ok_or_else(|| {
            format!("ids[{index}] must be a whole number or a string, of 1 to {MAX_ID_BYTES} bytes")
        })
    };
    ids.into_iter().enumerate().map(parse_id).collect()
}
