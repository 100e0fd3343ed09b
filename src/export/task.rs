//! The task that keeps the export equal to the served snapshot.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::exporter::Exporter;
use crate::cluster::RoleWatch;
use crate::config::{Config, Export};
use crate::render::Snapshot;
use crate::resilience::{Backoff, sleep_with_jitter};
use crate::runtime::run_on_thread;
use crate::snapshot::SnapshotCache;
use crate::telemetry::HealthStatus;

/// The pause after each export, during which new versions are merged into one.
const EXPORT_INTERVAL: Duration = Duration::from_secs(1);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct ExportTask {
    pub config: Arc<Config>,
    pub destination: Export,
    pub health: HealthStatus,
    pub snapshots: Arc<SnapshotCache>,
    pub roles: RoleWatch,
}

impl ExportTask {
    pub async fn run(self: Arc<Self>) {
        run_on_thread(self.export_continuously()).await;
    }

    async fn export_continuously(self: Arc<Self>) {
        let mut installed = self.snapshots.subscribe();
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY, MAX_RETRY_DELAY);
        let mut exporter = None;
        loop {
            let role = self.roles.current();
            // Each node has its own directory, but all nodes share a bucket.
            let is_writer = matches!(self.destination, Export::Directory(_)) || role.is_ranker();
            let snapshot = installed.borrow_and_update().clone().filter(|_| is_writer);
            // After a failure, or while another node writes, the exporter's record of the files
            // is unreliable. Dropping it makes the next export write every file.
            let previous_exporter = exporter.take();
            if let Some(snapshot) = snapshot {
                let result = self.export_snapshot(previous_exporter, snapshot).await;
                self.health.record_result(&result);
                exporter = result.ok();
                if exporter.is_none() {
                    backoff.wait().await;
                    continue;
                }
                backoff.reset();
                sleep_with_jitter(EXPORT_INTERVAL).await;
            }
            tokio::select! {
                _ = installed.changed() => {}
                () = self.roles.wait_for_change(&role) => {}
            }
        }
    }

    /// Writes `snapshot` with `exporter`, or with a new one, and returns that exporter.
    async fn export_snapshot(
        &self,
        exporter: Option<Exporter>,
        snapshot: Arc<Snapshot>,
    ) -> Result<Exporter> {
        let mut exporter = match exporter {
            Some(exporter) => exporter,
            None => Exporter::open(&self.destination, &self.config).await?,
        };
        // Existing files may be newer than a snapshot from this node's disk.
        if exporter.is_empty() || !self.snapshots.has_unknown_age() {
            exporter.write_snapshot(snapshot).await?;
        }
        Ok(exporter)
    }
}
