//! Writes logs to stderr, as text or JSON. A reload can change the format.

use std::io::{IsTerminal, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

/// Library logs are mostly off: they repeat errors that hotlist reports itself, and at lower levels
/// they include statements and URLs.
const DEFAULT_LEVELS: &str = "error,hotlist=info,redis=off";

/// A handle to the global log subscriber.
#[derive(Clone, Default)]
pub struct Logs {
    is_json: Arc<AtomicBool>,
}

impl Logs {
    /// Installs the global subscriber, with text output. `RUST_LOG` overrides the default levels.
    pub fn install() -> Self {
        let logs = Self::default();
        let new_format_predicate = |expects_json: bool| {
            let is_json = logs.is_json.clone();
            move || is_json.load(Ordering::Relaxed) == expects_json
        };
        let (is_text, is_json) = (new_format_predicate(false), new_format_predicate(true));
        let text =
            fmt::layer().with_writer(stderr).with_target(false).with_ansi(stderr().is_terminal());
        let json = fmt::layer().with_writer(stderr).json().flatten_event(true);
        tracing_subscriber::registry()
            .with(EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_LEVELS.into()))
            .with(
                text.log_internal_errors(false)
                    .with_filter(dynamic_filter_fn(move |_, _| is_text())),
            )
            .with(
                json.log_internal_errors(false)
                    .with_filter(dynamic_filter_fn(move |_, _| is_json())),
            )
            .init();
        logs
    }

    pub fn set_json_format(&self, is_json: bool) {
        self.is_json.store(is_json, Ordering::Relaxed);
    }
}
