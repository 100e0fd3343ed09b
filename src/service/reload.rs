//! Replaces a running [`Service`] with one for a new config, without failing a request.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::generation::Service;
use super::handover::Handover;
use crate::cluster::{Event, FeedCheckpoint};
use crate::config::Config;
use crate::ranker::{RankerHandover, Ticker};
use crate::render::Version;
use crate::resilience::with_timeout;
use crate::runtime::unix_time_millis;
use crate::snapshot::{Freshness, MAX_CLOCK_SKEW_MS, SnapshotCache, restore_snapshot};
use crate::source::{Source, SourceError};

/// The time that a reload allows on top of the scan: for a lease to expire, and for the lookups.
const SCAN_TIMEOUT_MARGIN: Duration = Duration::from_secs(20);
const SHUTDOWN_MESSAGE: &str = "the node is stopping";

impl Service {
    /// Replaces `self` with a service for `config`, and calls `switch_routes` with the new one at
    /// the moment when it must start to serve. After an error, `self` runs unchanged.
    ///
    /// Do not cancel the returned future. Cancel `shutdown` instead, which makes it fail early.
    pub async fn reload(
        &mut self,
        config: Config,
        shutdown: &CancellationToken,
        switch_routes: impl FnOnce(&Self),
    ) -> Result<()> {
        let config = Arc::new(config);
        let successor = if config.fingerprint == self.config.fingerprint {
            self.start_with_same_lists(config, shutdown).await?
        } else {
            self.start_with_new_lists(config, shutdown).await?
        };
        switch_routes(&successor);
        let predecessor = std::mem::replace(self, successor);
        self.snapshots.activate_persistence().await;
        if let Some(consumer) = &predecessor.event_consumer
            && !predecessor.shares_stream_with(&self.config)
        {
            // The predecessor's queue is the successor's, or has been forked into it.
            consumer.drain_stream().await;
        }
        predecessor.discard().await;
        self.start_export();
        Ok(())
    }

    /// Stops the background tasks, and returns a successor that continues their work.
    async fn start_with_same_lists(
        &mut self,
        config: Arc<Config>,
        shutdown: &CancellationToken,
    ) -> Result<Self> {
        let source = Source::new(&config, &self.metrics, &self.error_log);
        let verification = shutdown.run_until_cancelled(self.verify_credentials(&source)).await;
        verification.context(SHUTDOWN_MESSAGE)?.context(config.database.to_string())?;
        // A new ticker would skip a tick that is due now, since the scheduler fires slightly late.
        let ticker = match config.schedule.patterns == self.config.schedule.patterns {
            true => self.ticker.clone(),
            false => Ticker::start(&config.schedule, self.ticker.tick.clone()).await?,
        };
        self.background_tasks.stop_gracefully().await;
        let handover = self.take_handover(&config, ticker);
        Ok(Self::build_and_start(config, &self.metrics, &self.error_log, source, handover).await)
    }

    /// Runs a successor beside `self`, and returns it once it has lists to serve.
    async fn start_with_new_lists(
        &self,
        config: Arc<Config>,
        shutdown: &CancellationToken,
    ) -> Result<Self> {
        let restore = restore_snapshot(&config, &self.error_log);
        let snapshot = shutdown.run_until_cancelled(restore).await.context(SHUTDOWN_MESSAGE)?;
        let ticker = Ticker::start(&config.schedule, Arc::default()).await?;
        let handover = Handover {
            snapshot: snapshot.map(|snapshot| (snapshot, Freshness::Stale)),
            previous_snapshots: Arc::downgrade(&self.snapshots),
            event_queue: Arc::new(self.events.queue.fork()),
            ..self.new_handover(&config, ticker)
        };
        let timeout = config.scan_timeout + SCAN_TIMEOUT_MARGIN;
        let source = Source::new(&config, &self.metrics, &self.error_log);
        let successor =
            Self::build_and_start(config, &self.metrics, &self.error_log, source, handover).await;
        let wait_for_lists = async {
            let wait = successor.wait_for_newer_snapshot(&self.snapshots);
            let wait = with_timeout("waiting for the new config's lists", timeout, wait);
            let result = shutdown.run_until_cancelled(wait).await.context(SHUTDOWN_MESSAGE)??;
            result.context(successor.config.database.to_string())
        };
        match wait_for_lists.await {
            Ok(()) => Ok(successor),
            Err(error) => {
                successor.discard().await;
                Err(error)
            }
        }
    }

    /// Creates the part of a handover to `next` that does not depend on the fingerprint.
    fn new_handover(&self, next: &Config, ticker: Arc<Ticker>) -> Handover {
        let mut handover = Handover::new(next, self.snapshot_writer.clone(), ticker);
        // Redis may hold cards of `next` whose articles changed while another config was running.
        handover.local_cards.iter().for_each(|cards| cards.invalidate_before(unix_time_millis()));
        if let Some(consumer) =
            self.event_consumer.as_ref().filter(|_| self.shares_stream_with(next))
        {
            handover.stream_cursor = consumer.cursor.lock().clone();
        }
        handover
    }

    /// Moves the state of the stopped background tasks into a handover to `next`, which has the
    /// same fingerprint.
    fn take_handover(&self, next: &Config, ticker: Arc<Ticker>) -> Handover {
        let mut handover = Handover {
            snapshot: self.snapshots.get_for_handover(next),
            event_queue: self.events.queue.clone(),
            commands: self.ranker.commands.clone(),
            ranker: take(&mut self.ranker.handover.lock()),
            ..self.new_handover(next, ticker)
        };
        if let Some(cards) = &self.cards {
            handover.bloom_filter = cards.loader.bloom_filter.clone();
            if self.config.cards == next.cards {
                handover.local_cards = Some(cards.local_cache().clone());
            }
        }
        match &self.lease_manager {
            Some(manager) if self.shares_stream_with(next) => handover.lease = manager.take_state(),
            _ if next.redis.is_none() => handover.ranker.convert_to_solo(),
            // The node joins another group of nodes, as if it had just started.
            _ => handover.ranker = RankerHandover::default(),
        }
        if !self.config.database.has_same_url(&next.database)
            || self.config.scan_timeout != next.scan_timeout
        {
            handover.ranker.retry_failed_scan();
        }
        let is_followed = |(table, column)| self.config.binlog_tables.get(table) == Some(column);
        if handover.ranker.has_term() && !next.binlog_tables.iter().all(is_followed) {
            // Changes to the added tables have been missed since the last scan.
            handover.feed_checkpoint = FeedCheckpoint::Gap;
        } else if let Some(change_forwarder) = &self.change_forwarder {
            handover.feed_checkpoint = change_forwarder.checkpoint.lock().clone();
        }
        handover
    }

    /// Whether `next` uses the same event stream in the same Redis. Each database has its own
    /// stream.
    fn shares_stream_with(&self, next: &Config) -> bool {
        let pair = self.config.redis.as_ref().zip(next.redis.as_ref());
        pair.is_some_and(|(redis, next_redis)| redis.has_same_keyspace(next_redis))
            && self.config.database.name() == next.database.name()
    }

    /// Fails if the database rejects the credentials of `next_source`. During an outage it does not
    /// try, so that the reload does not wait for the database.
    async fn verify_credentials(&self, next_source: &Source) -> Result<(), SourceError> {
        if !self.source.health.is_failing()
            && let Err(error @ SourceError::AccessDenied(_)) = next_source.ping().await
        {
            return Err(error);
        }
        Ok(())
    }

    /// Waits until this service has lists that are no older than those in `served`, so that
    /// switching to it lowers no version. Fails on any database error before then.
    async fn wait_for_newer_snapshot(&self, served: &SnapshotCache) -> Result<(), SourceError> {
        let first_snapshot = tokio::select! {
            snapshot = self.snapshots.wait_for_version(0) => snapshot,
            error = self.wait_for_fatal_error(|_| true) => return Err(error),
        };
        let served_version = served.get_current_snapshot().map_or(0, |snapshot| snapshot.version);
        if first_snapshot.get_min_list_version() >= served_version {
            return Ok(());
        }
        // These lists are from another node or an earlier run, so they must be scanned again.
        self.events.publish(Event::Refresh { fingerprint: self.config.fingerprint.clone() }).await;
        // No scan would reach a version that came from a wrong clock.
        let now = unix_time_millis() as Version;
        let target_version =
            if served_version > now + MAX_CLOCK_SKEW_MS { now } else { served_version };
        tokio::select! {
            _ = self.snapshots.wait_for_version(target_version.max(first_snapshot.version + 1)) => Ok(()),
            error = self.wait_for_source_error(|_| true) => Err(error),
        }
    }
}
