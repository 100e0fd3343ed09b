//! `GET /articles/{id}`.

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;

use crate::http::app_state::SharedState;
use crate::http::error::ApiError;
use crate::http::response::X_CACHE;
use crate::ranking::card::Card;
use crate::ranking::id::MAX_ID_BYTES;
use crate::telemetry::Route;

/// One article's card.
#[utoipa::path(get, path = "/articles/{id}", operation_id = "article", tag = "public",
    params(("id" = String, Path, description = "The article's id, exactly.", min_length = 1, max_length = 255)),
    responses(
        (status = 200, description = "The card.", body = Card),
        (status = 304, description = "`If-None-Match` names the current card."),
        (status = 400, description = "The id is over 255 bytes, or not UTF-8.", body = ApiError),
        (status = 404, description = "No such article, or cards are off.", body = ApiError),
        (status = 503, description = "The database cannot say, and no card is cached.", body = ApiError),
    ),
)]
pub async fn get_article(
    State(state): State<SharedState>,
    request: Request,
) -> Result<Response, ApiError> {
    let (request, _) = request.into_parts();
    let state = state.load();
    let Some(cards) = &state.cards else {
        return Err(ApiError::not_found("cards are off: the config has no [cards]"));
    };
    let encoded_id = request.uri.path().rsplit('/').next().unwrap_or_default();
    let id = percent_decode_str(encoded_id).decode_utf8();
    let id = id.map_err(|_| ApiError::bad_request("the id is not UTF-8"))?;
    if id.len() > MAX_ID_BYTES {
        return Err(ApiError::bad_request(format!(
            "the id is over the limit of {MAX_ID_BYTES} bytes"
        )));
    }

    let served = cards.get_card(&id).await;
    state.metrics.count_response(Route::Articles, served.as_ref().map(|(_, tier)| *tier));
    let Some((entry, tier)) = served else {
        return Err(ApiError::unavailable(
            "the database is busy or down, and this card is not cached",
        ));
    };
    Ok(match &entry.card {
        Some((json, etag)) => state
            .new_json_response(request.headers, tier)
            .build_uncompressed(json.clone(), etag.clone()),
        None => ([(X_CACHE, tier.name())], ApiError::not_found("no such article")).into_response(),
    })
}
