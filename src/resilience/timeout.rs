//! A timeout whose error names the operation and the limit.

use std::time::Duration;

use futures_util::TryFutureExt;

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[error("{operation} timed out after {timeout:?}")]
pub struct TimeoutError {
    /// The subject of the message, such as "the scan".
    pub operation: &'static str,
    pub timeout: Duration,
}

/// Runs `future`, and cancels it if it has not completed after `timeout`.
pub fn with_timeout<T>(
    operation: &'static str,
    timeout: Duration,
    future: impl Future<Output = T>,
) -> impl Future<Output = Result<T, TimeoutError>> {
    tokio::time::timeout(timeout, future).map_err(move |_| TimeoutError { operation, timeout })
}
