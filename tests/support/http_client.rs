//! A blocking HTTP client, and accessors for hotlist's responses.

use std::time::Duration;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use super::assertions::assert_contains_all;

/// A client for one loopback port. It reuses connections, does not decompress bodies, and returns
/// 4xx and 5xx responses as `Ok`.
#[derive(Clone)]
pub struct HttpClient {
    pub port: u16,
    agent: ureq::Agent,
}

impl HttpClient {
    pub fn new(port: u16) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { port, agent: config.timeout_global(Some(Duration::from_secs(60))).build().into() }
    }

    pub fn build_url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Sends a GET request, and panics on a transport error.
    #[track_caller]
    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Response {
        self.send_request("GET", path, headers, "").unwrap()
    }

    /// Sends a request and reads the whole response. `body` is ignored unless `method` is POST.
    pub fn send_request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Response, ureq::Error> {
        let request = Request::builder().method(method).uri(self.build_url(path));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = if method == "POST" {
            self.agent.run(request.body(body)?)
        } else {
            self.agent.run(request.body(())?)
        };
        let (head, mut body) = response?.into_parts();
        Ok(Response {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.read_to_vec()?,
        })
    }
}

/// An HTTP response with a fully buffered body.
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    /// Returns the value of the header `name`, or an empty string if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Returns the status code and the `x-cache` header, which names the cache tier that served the
    /// response.
    pub fn status_and_cache_tier(&self) -> (u16, &str) {
        (self.status, self.header("x-cache"))
    }

    /// Returns the body as UTF-8 text.
    pub fn text(&self) -> String {
        String::from_utf8(self.body.clone()).unwrap()
    }

    /// Asserts that the status is 200, and parses the body as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Returns the `items` array of a `/ranking` response.
    #[track_caller]
    pub fn parse_items(&self) -> Vec<Value> {
        self.json()["items"].as_array().unwrap().clone()
    }

    /// Returns the article ids of a `/ranking` response, in rank order.
    #[track_caller]
    pub fn parse_ids(&self) -> Vec<String> {
        self.parse_items().iter().map(|item| item["id"].as_str().unwrap().to_owned()).collect()
    }

    /// Returns `generated_at` of a `/ranking` response, in milliseconds since the Unix epoch.
    pub fn parse_generated_at(&self) -> i64 {
        let time =
            chrono::DateTime::parse_from_rfc3339(self.json()["generated_at"].as_str().unwrap());
        time.unwrap().timestamp_millis()
    }

    /// Asserts that this is an uncacheable JSON error with `expected_status`, and that its message
    /// contains `expected_substring`.
    #[track_caller]
    pub fn assert_error(&self, expected_status: u16, expected_substring: &str) {
        assert_eq!(
            (self.status, self.header("cache-control")),
            (expected_status, "no-store"),
            "{}",
            self.text()
        );
        let body: Value = serde_json::from_slice(&self.body).unwrap();
        assert_contains_all(body["error"].as_str().unwrap(), &[expected_substring]);
    }
}
