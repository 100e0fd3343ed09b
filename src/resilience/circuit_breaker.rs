//! A circuit breaker, which keeps requests from waiting for a server that fails repeatedly.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const FAILURES_TO_OPEN: u32 = 3;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Opens after `FAILURES_TO_OPEN` consecutive failures, and closes at the next success.
pub struct CircuitBreaker {
    consecutive_failures: AtomicU32,
    /// The time of the last failure or probe, whichever is later.
    last_attempt_at: Mutex<Instant>,
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self {
            consecutive_failures: AtomicU32::new(0),
            last_attempt_at: Mutex::new(Instant::now()),
        }
    }
}

impl CircuitBreaker {
    pub fn record_success(&self) {
        self.consecutive_failures.store(0, Relaxed);
    }

    pub fn record_failure(&self) {
        self.consecutive_failures.fetch_add(1, Relaxed);
        *self.last_attempt_at.lock() = Instant::now();
    }

    pub fn is_open(&self) -> bool {
        self.consecutive_failures.load(Relaxed) >= FAILURES_TO_OPEN
    }

    /// Returns whether the caller may send a request: always while the breaker is closed, and for
    /// one probe per `PROBE_INTERVAL` while it is open.
    pub fn allow_request(&self) -> bool {
        if !self.is_open() {
            return true;
        }
        let mut last_attempt_at = self.last_attempt_at.lock();
        let is_probe_due = last_attempt_at.elapsed() >= PROBE_INTERVAL;
        if is_probe_due {
            *last_attempt_at = Instant::now();
        }
        is_probe_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_consecutive_failures_open_the_breaker() {
        let breaker = CircuitBreaker::default();
        for _ in 0..2 {
            breaker.record_success();
            breaker.record_failure();
            breaker.record_failure();
            assert!(!breaker.is_open() && breaker.allow_request());
        }
        breaker.record_failure();
        assert!(breaker.is_open());
        breaker.record_success();
        assert!(!breaker.is_open());
    }

    #[tokio::test(start_paused = true)]
    async fn open_breaker_allows_one_probe_per_interval() {
        let breaker = CircuitBreaker::default();
        (0..FAILURES_TO_OPEN).for_each(|_| breaker.record_failure());
        for _ in 0..2 {
            assert!(!breaker.allow_request());
            tokio::time::advance(PROBE_INTERVAL).await;
            assert!(breaker.allow_request());
        }
    }
}
