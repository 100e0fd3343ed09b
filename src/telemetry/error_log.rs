//! Keeps the most recent error for `/status`, and keeps repeats of it out of the log.

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::Serialize;

/// There is one for the process, so it outlives reloads.
#[derive(Default)]
pub struct ErrorLog {
    last_error: Mutex<Option<RecordedError>>,
}

/// Serialized as `last_error` in `/status`.
#[derive(Clone, Serialize)]
pub struct RecordedError {
    at: DateTime<Utc>,
    message: String,
}

impl ErrorLog {
    /// Stores `message` as the last error, without logging it. Returns whether it differs from
    /// the previous one.
    pub fn record(&self, message: &str) -> bool {
        let error = RecordedError { at: Utc::now(), message: message.to_owned() };
        self.last_error.lock().replace(error).is_none_or(|previous| previous.message != message)
    }

    /// Stores `message` as the last error, and logs it unless it repeats the previous one.
    pub fn warn(&self, message: String) {
        if self.record(&message) {
            tracing::warn!("{message}");
        }
    }

    pub fn last_error(&self) -> Option<RecordedError> {
        self.last_error.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_immediate_repeat_is_a_duplicate() {
        let error_log = ErrorLog::default();
        let is_new = ["a", "a", "b", "a"].map(|message| error_log.record(message));
        assert_eq!(is_new, [true, false, true, true]);
        assert_eq!(error_log.last_error().unwrap().message, "a");
    }
}
