//! Builds a cacheable 200 response, or a 304 if the client's `If-None-Match` matches.

use std::sync::LazyLock;

use axum::http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, VARY};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;

use super::negotiate::{matches_if_none_match, select_encoding};
use crate::render::{Body, Encoding};
use crate::telemetry::Tier;

pub const X_CACHE: HeaderName = HeaderName::from_static("x-cache");
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

// Built once, since creating a header value validates each of its bytes.
static TIER_HEADER_VALUES: LazyLock<[HeaderValue; 5]> =
    LazyLock::new(|| Tier::ALL.map(|tier| HeaderValue::from_static(tier.name())));
static ENCODING_HEADER_VALUES: LazyLock<[HeaderValue; 2]> =
    LazyLock::new(|| Encoding::ALL.map(|encoding| HeaderValue::from_static(encoding.name())));

pub struct ResponseBuilder<'a> {
    /// Its allocation is reused for the response's headers.
    pub request_headers: HeaderMap,
    pub content_type: HeaderValue,
    pub cache_control: &'a HeaderValue,
    /// The value of `x-cache`, if the response has that header.
    pub tier: Option<Tier>,
}

impl ResponseBuilder<'_> {
    /// Responds with `body` in the best encoding that the client accepts.
    pub async fn build_negotiated(self, body: &Body) -> Response {
        if matches_if_none_match(&self.request_headers, &body.etag) {
            return self.build_response(body.etag.clone(), None);
        }
        let encoding = select_encoding(&self.request_headers);
        let bytes = match encoding.map(|encoding| (encoding, body.get_compressed(encoding))) {
            None => &body.plain,
            Some((_, Some(compressed))) => compressed,
            // Boxed, so that the future for a precompressed body does not include this state.
            Some((encoding, None)) => Box::pin(body.get_or_compress(encoding)).await,
        };
        self.build_response(body.etag.clone(), Some((bytes.clone(), encoding)))
    }

    /// Responds with `bytes` uncompressed, and with the precomputed `etag`.
    pub fn build_uncompressed(self, bytes: Bytes, etag: HeaderValue) -> Response {
        let content =
            (!matches_if_none_match(&self.request_headers, &etag)).then_some((bytes, None));
        self.build_response(etag, content)
    }

    /// Responds with `bytes` that were built for this request: uncompressed, with a new `ETag`.
    pub fn build_uncached(self, bytes: Bytes) -> Response {
        let etag = Body::compute_etag(&bytes);
        self.build_uncompressed(bytes, etag)
    }

    /// Builds a 200 with `content` and its encoding, or a 304 if `content` is `None`.
    fn build_response(
        self,
        etag: HeaderValue,
        content: Option<(Bytes, Option<Encoding>)>,
    ) -> Response {
        let mut headers = self.request_headers;
        headers.clear();
        headers.reserve(8);
        headers.insert(ETAG, etag);
        headers.insert(CACHE_CONTROL, self.cache_control.clone());
        headers.insert(VARY, const { HeaderValue::from_static("Accept-Encoding") });
        if let Some(tier) = self.tier {
            headers.insert(X_CACHE, TIER_HEADER_VALUES[tier as usize].clone());
        }
        let mut response = Response::default();
        match content {
            None => *response.status_mut() = StatusCode::NOT_MODIFIED,
            Some((bytes, encoding)) => {
                headers.insert(CONTENT_TYPE, self.content_type);
                if let Some(encoding) = encoding {
                    headers.insert(
                        CONTENT_ENCODING,
                        ENCODING_HEADER_VALUES[encoding as usize].clone(),
                    );
                }
                *response.body_mut() = bytes.into();
            }
        }
        *response.headers_mut() = headers;
        response
    }
}
