//! The middleware that protects the admin routes with `admin.token`.

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};
use subtle::ConstantTimeEq;

use crate::http::app_state::SharedState;
use crate::http::error::ApiError;

/// Requires `admin.token` as a bearer token. If it is not set, rejects every POST.
pub async fn require_admin_token(
    State(state): State<SharedState>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let header = request.headers().typed_get::<Authorization<Bearer>>();
    let has_token = |token: &str| {
        header
            .as_ref()
            .is_some_and(|header| header.token().as_bytes().ct_eq(token.as_bytes()).into())
    };
    match &state.load().config.admin_token {
        None if request.method() == Method::POST => {
            let message = "every POST is refused until admin.token is set";
            return Err(ApiError::new(StatusCode::FORBIDDEN, message));
        }
        Some(token) if !has_token(token) => {
            let message = "send the header `Authorization: Bearer <admin.token>`";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, message));
        }
        _ => {}
    }
    Ok(next.run(request).await)
}
