//! Polling for a condition, with a timeout.

use std::time::{Duration, Instant};

/// Much longer than any latency that the docs guarantee: the tests check behaviour, and the
/// benchmarks check timing.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls `condition` until it returns true. The poll interval grows from 2 ms to 50 ms.
///
/// Panics after [`WAIT_TIMEOUT`] with a message that includes `description`.
#[track_caller]
pub fn wait_for(description: &str, mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(
            started_at.elapsed() < WAIT_TIMEOUT,
            "timed out after {WAIT_TIMEOUT:?} waiting for {description}"
        );
        std::thread::sleep(
            (started_at.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)),
        );
    }
}
