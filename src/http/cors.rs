//! CORS: which pages on other origins may read the public responses.

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN,
    VARY,
};
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::config::Cors;

/// The CORS headers for the response to one request.
pub struct CorsHeaders {
    allowed_origin: Option<HeaderValue>,
    /// Whether the response varies by `Origin`, even if this request has none.
    depends_on_origin: bool,
}

impl CorsHeaders {
    pub fn for_request<B>(cors: &Cors, request: &Request<B>) -> Self {
        let allowed_origin = match cors {
            Cors::Off => None,
            Cors::Any => Some(HeaderValue::from_static("*")),
            Cors::Listed(origins) => {
                request.headers().get(ORIGIN).filter(|origin| origins.contains(origin)).cloned()
            }
        };
        Self { allowed_origin, depends_on_origin: matches!(cors, Cors::Listed(_)) }
    }

    /// Returns the response if `request` is a preflight, which a browser sends when a script sets
    /// `If-None-Match` itself.
    pub fn respond_to_preflight<B>(&self, request: &Request<B>) -> Option<Response> {
        let is_preflight = request.method() == Method::OPTIONS
            && request.headers().contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        let headers = [
            (ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD"),
            (ACCESS_CONTROL_ALLOW_HEADERS, "If-None-Match, Cache-Control"),
            (ACCESS_CONTROL_MAX_AGE, "86400"),
        ];
        is_preflight.then(|| self.add_to((StatusCode::NO_CONTENT, headers).into_response()))
    }

    pub fn add_to(&self, mut response: Response) -> Response {
        let headers = response.headers_mut();
        if self.depends_on_origin {
            headers.insert(VARY, HeaderValue::from_static("Accept-Encoding, Origin"));
        }
        if let Some(origin) = &self.allowed_origin {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            headers.insert(
                ACCESS_CONTROL_EXPOSE_HEADERS,
                HeaderValue::from_static("ETag, X-Cache, Retry-After, Date, Age"),
            );
        }
        response
    }
}
