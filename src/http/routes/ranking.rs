//! `GET /ranking`.

use axum::extract::{Request, State};
use axum::response::Response;

use super::ranking_query::RankingQuery;
use crate::http::app_state::SharedState;
use crate::http::error::ApiError;
use crate::render::{Item, List, ListBody, Page, Snapshot};
use crate::telemetry::Route;

/// A board's top articles, overall or in one category.
#[utoipa::path(get, path = "/ranking", operation_id = "ranking", tag = "public",
    params(RankingQuery),
    responses(
        (status = 200, description = "The list. An unknown category has an empty one.", body = inline(ListBody<Item>)),
        (status = 304, description = "`If-None-Match` names the current list."),
        (status = 400, description = "A parameter is wrong.", body = ApiError),
        (status = 404, description = "No such board.", body = ApiError),
        (status = 503, description = "The node has no list yet.", body = ApiError),
    ),
)]
pub async fn get_ranking(
    State(state): State<SharedState>,
    request: Request,
) -> Result<Response, ApiError> {
    let (request, _) = request.into_parts();
    let state = state.load();
    let articles = &state.config.articles;
    let query = RankingQuery::parse(request.uri.query())?;
    let board_index = match query.board.as_deref() {
        None => state.config.default_board,
        Some(name) => articles.find_board(name).ok_or_else(|| {
            ApiError::not_found(format!(
                "no such board; the boards are {}",
                articles.format_board_names()
            ))
        })?,
    };

    let served = state.snapshots.get_snapshot(query.min_version.unwrap_or(0)).await;
    state.metrics.count_response(Route::Ranking, served.as_ref().map(|(_, tier)| *tier));
    let (snapshot, tier) = served.ok_or_else(ApiError::no_snapshot)?;
    let response = state.new_json_response(request.headers, tier);
    let category = query.category.as_deref();
    let Some(list) = snapshot.get_list((board_index, category)) else {
        let Snapshot { version, generated_at, .. } = *snapshot;
        let board_name = &articles.boards[board_index].name;
        return Ok(response.build_uncached(List::render_empty(
            board_name,
            category,
            version,
            generated_at,
        )));
    };
    let to_usize = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
    let (offset, limit) =
        (query.offset.map_or(0, to_usize), query.limit.map_or(usize::MAX, to_usize));
    Ok(match list.get_page(offset, limit) {
        Page::Cached(body) => response.build_negotiated(body).await,
        Page::Uncached(bytes) => response.build_uncached(bytes),
    })
}
