//! Tracks whether a dependency works, and logs each change of that state once.

use std::fmt::Display;
use std::sync::Arc;

use tokio::sync::watch;

use super::error_log::ErrorLog;

/// The state of a component, as `/status` and the `up` metric report it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ComponentState {
    /// The config does not use the component.
    Off,
    Up,
    Down,
    /// Change feed only: another node is the ranker, and reads the feed.
    Standby,
    /// Change feed only: the first attempt to open it has not finished.
    Connecting,
    /// Change feed only: it is open.
    Following,
}

impl ComponentState {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Up => "up",
            Self::Down => "down",
            Self::Standby => "standby",
            Self::Connecting => "connecting",
            Self::Following => "following",
        }
    }
}

/// The result of the most recent operation on one dependency. It starts as healthy.
pub struct HealthStatus {
    /// The subject of log messages, such as "Redis at 127.0.0.1:6379".
    name: String,
    error_log: Arc<ErrorLog>,
    is_failing: watch::Sender<bool>,
}

impl HealthStatus {
    pub fn new(name: impl Display, error_log: &Arc<ErrorLog>) -> Self {
        let is_failing = watch::Sender::new(false);
        Self { name: name.to_string(), error_log: error_log.clone(), is_failing }
    }

    pub fn record_success(&self) {
        if self.is_failing() && self.is_failing.send_replace(false) {
            tracing::info!("{} is back up", self.name);
        }
    }

    pub fn record_failure(&self, error: impl Display) {
        let message = format!("{} is failing: {error:#}", self.name);
        if !self.is_failing.send_replace(true) {
            tracing::warn!("{message}");
        }
        self.error_log.record(&message);
    }

    pub fn record_result<T>(&self, result: &Result<T, impl Display>) {
        match result {
            Ok(_) => self.record_success(),
            Err(error) => self.record_failure(error),
        }
    }

    pub fn is_failing(&self) -> bool {
        *self.is_failing.borrow()
    }

    /// Logs `message` unless this dependency is failing, in which case the cause is already logged.
    pub fn warn_if_healthy(&self, message: String) {
        if !self.is_failing() {
            self.error_log.warn(message);
        }
    }

    pub async fn wait_until_healthy(&self) {
        let _ = self.is_failing.subscribe().wait_for(|is_failing| !is_failing).await;
    }
}
