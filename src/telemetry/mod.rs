//! What an operator sees: logs, metrics, the last error, and the health of each dependency.

mod error_log;
mod health;
mod logs;
mod metrics;

pub use self::error_log::ErrorLog;
pub use self::health::{ComponentState, HealthStatus};
pub use self::logs::Logs;
pub use self::metrics::{Metrics, Route, ScanOutcome, Tier};
