//! The task that reads the change feed while this node is a ranker, and publishes it as events.
//!
//! No position is stored outside the process. Whenever a change may have been missed, the task
//! reopens the feed at its end and requests a scan. It skips a bulk `UPDATE` in the same way.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::event::{Event, MAX_IDS_PER_EVENT, MAX_PENDING_IDS};
use super::event_publisher::EventPublisher;
use super::role::{Role, RoleWatch};
use crate::config::Config;
use crate::ranking::id::Id;
use crate::resilience::Backoff;
use crate::runtime::run_on_thread;
use crate::source::{Binlog, BinlogPosition, ChangeEvent, HEARTBEAT_TIMEOUT, Source};
use crate::telemetry::{ComponentState, HealthStatus, Metrics};

/// Ids are collected for this long before they are published as one event.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(25);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
/// A transaction is in the log shortly before other connections can see it, so the scan that
/// replaces it starts after this delay.
const COMMIT_VISIBILITY_DELAY: Duration = Duration::from_millis(250);

pub struct ChangeForwarder {
    pub config: Arc<Config>,
    pub metrics: Arc<Metrics>,
    pub health: HealthStatus,
    /// Only its clock is used.
    pub source: Arc<Source>,
    pub roles: RoleWatch,
    pub events: EventPublisher,
    pub checkpoint: Mutex<FeedCheckpoint>,
    /// The role in which the feed was last opened, or failed to open.
    pub attempted_role: watch::Sender<Role>,
}

/// How much of the change feed has been published in the current term.
#[derive(Clone, Default)]
pub enum FeedCheckpoint {
    /// The feed has not been opened. The term's first scan covers all earlier changes.
    #[default]
    NotStarted,
    /// Every change before this position has been published.
    At(BinlogPosition),
    /// Changes may have been missed, so a scan must follow when the feed is open again.
    Gap,
}

impl ChangeForwarder {
    pub async fn run(self: Arc<Self>) {
        loop {
            let role = self.roles.current();
            self.metrics.binlog_lag_seconds.set(0);
            tokio::select! {
                () = self.roles.wait_for_change(&role) => {}
                () = run_on_thread(self.clone().follow_feed(role.clone())), if role.is_ranker() => {}
            }
            self.attempted_role.send_replace(Role::Undecided);
            *self.checkpoint.lock() = FeedCheckpoint::NotStarted;
        }
    }

    /// Whether the feed has been opened in `role`, or has failed to open. A scan must not start
    /// earlier, or a change could fall between the scan and the feed's start position.
    pub fn has_start_position(&self, role: &Role) -> bool {
        *self.attempted_role.borrow() == *role
    }

    /// Waits until [`Self::has_start_position`] is true.
    pub async fn wait_for_start_position(&self, role: &Role) {
        let _ = self.attempted_role.subscribe().wait_for(|attempted| attempted == role).await;
    }

    pub fn get_state(&self) -> ComponentState {
        match self.roles.current() {
            role if !role.is_ranker() => ComponentState::Standby,
            _ if self.health.is_failing() => ComponentState::Down,
            role if !self.has_start_position(&role) => ComponentState::Connecting,
            _ => ComponentState::Following,
        }
    }

    /// Forwards changes for one term in `role`, and reopens the feed whenever it has to.
    async fn follow_feed(self: Arc<Self>, role: Role) {
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY, MAX_RETRY_DELAY);
        loop {
            let (start, catch_up_event) = match self.checkpoint.lock().clone() {
                FeedCheckpoint::NotStarted => (None, Some(Event::ExpireCards)),
                FeedCheckpoint::At(position) => (Some(position), None),
                FeedCheckpoint::Gap => (None, Some(Event::Rescan)),
            };
            let binlog = Binlog::open(&self.config, start).await;
            self.health.record_result(&binlog);
            // A scan may start from here on, so the checkpoint can no longer be `NotStarted`.
            if binlog.is_err() || catch_up_event.is_some() {
                *self.checkpoint.lock() = FeedCheckpoint::Gap;
            }
            self.attempted_role.send_replace(role.clone());
            let Ok(binlog) = binlog else {
                backoff.wait().await;
                continue;
            };
            if let Some(event) = catch_up_event {
                self.events.publish(event).await;
            }
            *self.checkpoint.lock() = FeedCheckpoint::At(binlog.position().clone());
            let result = self.forward_changes(binlog, &mut backoff).await;
            *self.checkpoint.lock() = FeedCheckpoint::Gap;
            match result {
                Ok(reason) => tracing::info!("the binlog holds {reason}, so a scan follows"),
                Err(error) => {
                    self.health.record_failure(error);
                    backoff.wait().await;
                }
            }
            sleep(COMMIT_VISIBILITY_DELAY).await;
        }
    }

    /// Publishes the ids in `binlog` until it holds a change that ids cannot express. Returns a
    /// description of that change. `backoff` is reset once the feed has proved to work.
    async fn forward_changes(&self, mut binlog: Binlog, backoff: &mut Backoff) -> Result<String> {
        let mut pending_ids: HashSet<Id> = HashSet::default();
        let mut last_published_at = Instant::now();
        loop {
            let read_timeout =
                if pending_ids.is_empty() { HEARTBEAT_TIMEOUT } else { DEBOUNCE_INTERVAL };
            let event = match timeout(read_timeout, binlog.read_event()).await {
                Err(_) if !pending_ids.is_empty() => None,
                event => Some(event.with_context(|| {
                    format!("no heartbeat from the server for {read_timeout:?}")
                })??),
            };
            // Ids are not published in the middle of a transaction, whose size is not known yet.
            let should_publish = match event {
                Some(ChangeEvent::RowsChanged(ids)) => {
                    pending_ids.extend(ids);
                    false
                }
                Some(ChangeEvent::Commit { unix_seconds }) => {
                    let lag_seconds = self.source.now() / 1000 - unix_seconds;
                    self.metrics.binlog_lag_seconds.set(lag_seconds.max(0));
                    pending_ids.is_empty() || last_published_at.elapsed() >= DEBOUNCE_INTERVAL
                }
                Some(ChangeEvent::Heartbeat) => {
                    self.metrics.binlog_lag_seconds.set(0);
                    true
                }
                Some(ChangeEvent::Ignored) => false,
                Some(ChangeEvent::ResyncRequired(reason)) => return Ok(reason),
                None => true,
            };
            if pending_ids.len() > MAX_PENDING_IDS {
                return Ok(format!("over {MAX_PENDING_IDS} changed articles at once"));
            }
            if should_publish {
                for ids in pending_ids.drain().collect::<Vec<_>>().chunks(MAX_IDS_PER_EVENT) {
                    self.events.publish(Event::Changed(ids.to_vec())).await;
                    last_published_at = Instant::now();
                }
                *self.checkpoint.lock() = FeedCheckpoint::At(binlog.position().clone());
                backoff.reset();
            }
        }
    }
}
