//! Building blocks for calling servers that fail: backoff, a circuit breaker, and timeouts.

mod backoff;
mod circuit_breaker;
mod timeout;

pub use self::backoff::{Backoff, sleep_with_jitter};
pub use self::circuit_breaker::CircuitBreaker;
pub use self::timeout::{TimeoutError, with_timeout};
