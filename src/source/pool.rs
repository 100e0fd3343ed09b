//! A connection pool.
//!
//! sqlx's pool would hide why a connection failed, and would reuse one whose cancelled statement
//! is still running. This one reuses a connection only after a complete, successful operation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::connection::Connection;
use super::error::SourceError;
use crate::config::Database;
use crate::resilience::with_timeout;
use crate::telemetry::Metrics;

/// Firewalls drop idle connections silently, and a busy connection would keep reading from a
/// server that the URL's host name no longer resolves to.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(60);

/// Has no size limit: it holds as many connections as its callers have used concurrently.
pub struct Pool {
    database: Database,
    /// What the pool's connections are used for, such as "a lookup", for timeout errors.
    operation_name: &'static str,
    timeout: Duration,
    metrics: Arc<Metrics>,
    /// Each connection with the time at which it was opened.
    idle_connections: Mutex<Vec<(Connection, Instant)>>,
}

impl Pool {
    pub fn new(
        database: &Database,
        operation_name: &'static str,
        timeout: Duration,
        metrics: &Arc<Metrics>,
    ) -> Self {
        let (database, metrics) = (database.clone(), metrics.clone());
        Self { database, operation_name, timeout, metrics, idle_connections: Mutex::default() }
    }

    /// Runs `operation` on a connection, within the pool's timeout. If an idle connection turns
    /// out to be closed, it runs `operation` again on a new one.
    pub async fn with_connection<T>(
        &self,
        operation: impl for<'c> Fn(&'c mut Connection) -> BoxFuture<'c, Result<T, SourceError>>,
    ) -> Result<T, SourceError> {
        let run_on = |mut connection: Connection, opened_at: Instant| {
            let operation = &operation;
            async move {
                let output = operation(&mut connection).await?;
                self.idle_connections.lock().push((connection, opened_at));
                Ok(output)
            }
        };
        with_timeout(self.operation_name, self.timeout, async {
            let idle = self.idle_connections.lock().pop();
            match idle {
                Some((connection, opened_at)) if opened_at.elapsed() < MAX_CONNECTION_AGE => {
                    match run_on(connection, opened_at).await {
                        Err(SourceError::Unreachable(_)) => {}
                        result => return result,
                    }
                }
                Some((connection, _)) => connection.close().await,
                None => {}
            }
            let connection = Connection::open(&self.database, self.timeout, &self.metrics).await?;
            run_on(connection, Instant::now()).await
        })
        .await?
    }

    pub async fn close_idle_connections(&self) {
        let idle_connections = std::mem::take(&mut *self.idle_connections.lock());
        for (connection, _) in idle_connections {
            connection.close().await;
        }
    }
}
