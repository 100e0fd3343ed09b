//! [`Service`] and its life cycle after it has been wired: activation and shutdown.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::sync::watch;

use super::status::StatusReporter;
use super::supervisor::Supervisor;
use crate::cards::CardCache;
use crate::cluster::{ChangeForwarder, EventConsumer, EventPublisher, LeaseManager};
use crate::config::Config;
use crate::export::ExportTask;
use crate::ranker::{Ranker, Ticker};
use crate::snapshot::{SnapshotCache, SnapshotWriter};
use crate::source::{Source, SourceError};
use crate::telemetry::{ErrorLog, Metrics};

/// The owner of the tasks of one config generation. No task or route has a reference to it.
pub struct Service {
    // The handles that routes use.
    pub config: Arc<Config>,
    pub metrics: Arc<Metrics>,
    pub error_log: Arc<ErrorLog>,
    pub snapshots: Arc<SnapshotCache>,
    pub cards: Option<Arc<CardCache>>,
    pub events: EventPublisher,
    pub status: StatusReporter,

    // The components that are stopped, or whose state is handed over.
    pub(super) source: Arc<Source>,
    pub(super) snapshot_writer: Arc<SnapshotWriter>,
    pub(super) ticker: Arc<Ticker>,
    pub(super) ranker: Arc<Ranker>,
    pub(super) lease_manager: Option<Arc<LeaseManager>>,
    pub(super) event_consumer: Option<Arc<EventConsumer>>,
    pub(super) change_forwarder: Option<Arc<ChangeForwarder>>,
    pub(super) export: Option<Arc<ExportTask>>,

    /// The last error of a scan or a ping.
    pub(super) source_errors: watch::Receiver<Option<SourceError>>,
    /// The tasks that stop before a handover.
    pub(super) background_tasks: Supervisor,
    /// The tasks that requests need, which run until the routes have switched to the successor.
    pub(super) request_tasks: Supervisor,
}

impl Service {
    /// Waits until the database returns an error that `is_fatal` accepts while there are no lists
    /// to serve. If there are lists at that point, never completes.
    pub async fn wait_for_fatal_error(&self, is_fatal: fn(&SourceError) -> bool) -> SourceError {
        let error = self.wait_for_source_error(is_fatal).await;
        self.snapshots.sync_from_redis().await;
        if self.snapshots.get_current_snapshot().is_some() {
            std::future::pending().await
        }
        error
    }

    /// Stops the service at the end of the process, and saves its snapshot durably.
    pub async fn shut_down(mut self) {
        self.stop_tasks().await;
        tokio::join!(self.release_resources(), self.snapshot_writer.close());
    }

    /// Stops a service that a reload has replaced or rejected. It does not write the snapshot file.
    pub(super) async fn discard(mut self) {
        self.stop_tasks().await;
        self.release_resources().await;
    }

    /// Starts the export. It is separate from wiring, so that two services never write one export.
    pub(super) fn start_export(&mut self) {
        self.background_tasks.spawn("export", self.export.clone(), ExportTask::run);
    }

    /// Waits until the last error of a scan or a ping is one that `matches` accepts.
    pub(super) async fn wait_for_source_error(
        &self,
        matches: fn(&SourceError) -> bool,
    ) -> SourceError {
        let mut errors = self.source_errors.clone();
        let error = errors.wait_for(|error| error.as_ref().is_some_and(matches)).await;
        error.ok().and_then(|error| error.clone()).expect("the ranker holds the sender")
    }

    async fn stop_tasks(&mut self) {
        if let Some(cards) = &self.cards {
            cards.drain_loads().await;
        }
        self.ticker.stop_if_unshared().await;
        self.background_tasks.abort_all().await;
        self.request_tasks.abort_all().await;
    }

    /// Releases the lease, unless it was handed over, and closes the database connections.
    async fn release_resources(&self) {
        let batcher = self.cards.as_ref().map(|cards| &cards.loader.batcher);
        tokio::join!(
            OptionFuture::from(self.lease_manager.as_deref().map(LeaseManager::release_lease)),
            OptionFuture::from(batcher.map(|batcher| batcher.close_idle_connections())),
            self.source.close_idle_connections(),
        );
    }
}
