//! Serves the page, the browser client and the OpenAPI document, which are embedded in the binary.

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue};
use axum::routing::get;

use super::openapi::render_openapi_document;
use crate::http::app_state::SharedState;
use crate::http::response::ResponseBuilder;
use crate::render::Body;

const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const SECURITY_POLICY: &str = "default-src 'self'; img-src * data:; base-uri 'none'";

/// Builds a router with one route for each asset.
pub fn build_router() -> Router<SharedState> {
    let assets = [
        ("/", "text/html; charset=utf-8", include_str!("../../../web/index.html").to_owned()),
        ("/page.css", "text/css; charset=utf-8", include_str!("../../../web/page.css").to_owned()),
        ("/page.js", JAVASCRIPT, include_str!("../../../web/page.js").to_owned()),
        ("/hotlist.js", JAVASCRIPT, include_str!("../../../web/hotlist.js").to_owned()),
        ("/openapi.json", "application/json", render_openapi_document()),
    ];
    assets.into_iter().fold(Router::new(), |router, (path, content_type, text)| {
        let body = Arc::new(Body::new(text.into()));
        let handler = move |request_headers: HeaderMap| async move {
            // `stale-if-error` lets a cache serve the assets while every node is down.
            let cache_control =
                &HeaderValue::from_static("public, max-age=300, stale-if-error=86400");
            let response = ResponseBuilder {
                request_headers,
                content_type: HeaderValue::from_static(content_type),
                cache_control,
                tier: None,
            };
            (
                [(CONTENT_SECURITY_POLICY, SECURITY_POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff")],
                response.build_negotiated(&body).await,
            )
        };
        router.route(path, get(handler))
    })
}
