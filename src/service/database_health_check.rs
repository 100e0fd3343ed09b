//! The task that pings the database, so that its health is known also on nodes that do not scan.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::resilience::{Backoff, sleep_with_jitter};
use crate::source::{Source, SourceError};

const PING_INTERVAL: Duration = Duration::from_secs(2);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(500);

pub struct DatabaseHealthCheck {
    pub source: Arc<Source>,
    /// Receives the error of each failed ping.
    pub source_errors: watch::Sender<Option<SourceError>>,
}

impl DatabaseHealthCheck {
    pub async fn run(self: Arc<Self>) {
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY, PING_INTERVAL);
        loop {
            match self.source.ping().await {
                Ok(()) => {
                    backoff.reset();
                    sleep_with_jitter(PING_INTERVAL).await;
                }
                Err(error) => {
                    self.source_errors.send_replace(Some(error));
                    backoff.wait().await;
                }
            }
        }
    }
}
