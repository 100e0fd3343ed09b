//! `GET /boards`.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::app_state::SharedState;
use crate::http::error::ApiError;
use crate::telemetry::Route;

#[derive(Serialize, ToSchema)]
struct Boards<'a> {
    /// The board that `/ranking` gives when none is named.
    default: &'a str,
    boards: Vec<Board<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Board<'a> {
    name: &'a str,
    categories: Vec<Category<'a>>,
}

#[derive(Serialize, ToSchema, PartialEq, Eq, PartialOrd, Ord)]
struct Category<'a> {
    name: &'a str,
    /// The length of the category's list.
    total: usize,
}

/// The boards, and the categories that have articles on each.
#[utoipa::path(get, path = "/boards", operation_id = "boards", tag = "public", responses(
    (status = 200, description = "The boards, by name.", body = Boards),
    (status = 304, description = "`If-None-Match` names the current answer."),
    (status = 503, description = "The node has no list yet.", body = ApiError),
))]
pub async fn list_boards(
    State(state): State<SharedState>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let state = state.load();
    let served = state.snapshots.get_snapshot(0).await;
    state.metrics.count_response(Route::Boards, served.as_ref().map(|(_, tier)| *tier));
    let (snapshot, tier) = served.ok_or_else(ApiError::no_snapshot)?;
    let configured_boards = &state.config.articles.boards;
    let boards = configured_boards.iter().zip(&snapshot.boards).map(|(board, lists)| {
        let categories = lists.categories.iter();
        let mut categories: Vec<_> =
            categories.map(|(name, list)| Category { name, total: list.item_count() }).collect();
        categories.sort();
        Board { name: &board.name, categories }
    });
    let default = &configured_boards[state.config.default_board].name;
    let json = serde_json::to_vec(&Boards { default, boards: boards.collect() });
    let json = json.expect("boards have only string keys");
    Ok(state.new_json_response(headers, tier).build_uncached(json.into()))
}
