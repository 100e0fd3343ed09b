//! The ranker's event loop: it runs scans and patches, and publishes their results.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::command_queue::{CommandQueue, RankerCommand};
use super::publisher::Publisher;
use super::refresh::{ScanResult, patch_ranking, scan_and_rank};
use super::scan_metrics::record_scan_metrics;
use super::scheduler::{SchedulerAction, SchedulerEvent};
use super::state::{RankerHandover, TermState};
use crate::cluster::{ChangeForwarder, Event, EventPublisher, Role, RoleWatch};
use crate::config::Config;
use crate::ranking::id::Id;
use crate::runtime::{run_at_low_priority, run_on_thread, sleep_until_optional};
use crate::snapshot::SnapshotCache;
use crate::source::{Source, SourceError};
use crate::telemetry::{ErrorLog, Metrics, ScanOutcome};

/// After a patch, the next one waits for this multiple of its duration, so that requests keep most
/// of the CPU under a stream of changes.
const PATCH_COOLDOWN_FACTOR: u32 = 9;
/// Keeps the delay of a change under half a second.
const MAX_PATCH_COOLDOWN: Duration = Duration::from_millis(250);

pub struct Ranker {
    pub config: Arc<Config>,
    pub metrics: Arc<Metrics>,
    pub error_log: Arc<ErrorLog>,
    pub source: Arc<Source>,
    pub change_forwarder: Option<Arc<ChangeForwarder>>,
    pub roles: RoleWatch,
    pub tick: Arc<Notify>,
    pub commands: Arc<CommandQueue>,
    pub snapshots: Arc<SnapshotCache>,
    pub events: EventPublisher,
    pub publisher: Publisher,
    /// Receives the error of each failed scan.
    pub source_errors: watch::Sender<Option<SourceError>>,
    /// [`Self::run`] takes its state from here, and puts it back when it is stopped.
    pub handover: Mutex<RankerHandover>,
}

impl Ranker {
    /// Ranks during each term in which this node is a ranker. Once `stop` is cancelled, it finishes
    /// any publication in progress, and returns with the rest of its work preserved in `handover`.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let role = self.roles.current();
            let previous_state = self.handover.lock().term_state.take();
            let work = async {
                if role.is_ranker() {
                    let state = previous_state.filter(|state| state.term.role == role);
                    let state = state.unwrap_or_else(|| self.begin_term(&role));
                    let state = run_on_thread(self.clone().run_term(state, stop.clone())).await;
                    self.handover.lock().term_state = Some(state);
                } else {
                    drop(previous_state);
                    // A tick is discarded, or it would cause a scan at the start of the next term.
                    while stop.run_until_cancelled(self.tick.notified()).await.is_some() {}
                }
            };
            // A change of role drops the term's scan, its ranking state and any unpublished result.
            tokio::select! {
                () = self.roles.wait_for_change(&role) => {}
                () = work => {}
            }
            self.handover.lock().has_decided_role |= role != Role::Undecided;
        }
    }

    /// Creates the state of a new term, which starts with a scan. The exception is a node that
    /// becomes solo while its lists are on schedule, so that losing Redis does not make every node
    /// scan at once. With a change feed, the scan is needed anyway, to cover the feed's start.
    fn begin_term(&self, role: &Role) -> TermState {
        let can_wait_for_tick = *role == Role::Solo
            && self.handover.lock().has_decided_role
            && self.snapshots.is_on_schedule()
            && self.change_forwarder.is_none();
        let mut state = TermState::new(role.clone());
        if !can_wait_for_tick {
            state.notify_scheduler(SchedulerEvent::RefreshRequested);
        }
        state
    }

    /// Runs the event loop of one term until `stop` is cancelled, and returns the term's state.
    async fn run_term(self: Arc<Self>, mut state: TermState, stop: CancellationToken) -> TermState {
        let role = state.term.role.clone();
        loop {
            for command in self.commands.take_commands() {
                self.handle_command(&mut state, command).await;
            }
            let patch_due_at =
                self.commands.debounce_deadline().map(|time| time.max(state.next_patch_allowed_at));
            if patch_due_at.is_some() && state.ranking.is_none() {
                state.notify_scheduler(SchedulerEvent::ChangesPendingWithoutState);
            }
            let action = state.scheduler.next_action(Instant::now(), self.is_database_ready(&role));
            if action == SchedulerAction::StartScan {
                self.start_scan(&mut state);
            }
            tokio::select! {
                biased;
                () = stop.cancelled() => return state,
                // Before the scan's result, so that a tick during the scan is seen as such.
                () = self.tick.notified() => {
                    state.notify_scheduler(SchedulerEvent::Tick { jitter: self.choose_tick_jitter(&role) });
                }
                Some(joined) = state.running_scan.join_next() => {
                    let result = joined.map_err(|panic| SourceError::QueryFailed(panic.to_string()));
                    self.apply_scan_result(&mut state, result.flatten(), &stop).await;
                }
                () = self.wait_for_action(action, &role) => {}
                () = sleep_until_optional(patch_due_at) => self.apply_changes(&mut state, &stop).await,
                () = wait_for_missing_snapshot(&role) => self.publisher.write_to_redis(&state.term, None).await,
                () = self.commands.wait_for_work() => {}
            }
        }
    }

    async fn handle_command(&self, state: &mut TermState, command: RankerCommand) {
        if command == RankerCommand::Overflow {
            self.events.publish(Event::ExpireCards).await;
        }
        state.notify_scheduler(match command {
            RankerCommand::Refresh => SchedulerEvent::RefreshRequested,
            RankerCommand::Rescan | RankerCommand::Overflow => SchedulerEvent::RescanRequested,
        });
    }

    /// Returns a random delay for a solo node's scan, so that solo nodes do not all scan at once.
    fn choose_tick_jitter(&self, role: &Role) -> Duration {
        if *role != Role::Solo {
            return Duration::ZERO;
        }
        let tick_interval = self.config.schedule.get_time_until_next_tick();
        (tick_interval / 10).min(self.config.local_ttl / 4).mul_f64(fastrand::f64())
    }

    /// Whether the database is reachable, and the change feed, if any, has its start position.
    fn is_database_ready(&self, role: &Role) -> bool {
        !self.source.health.is_failing()
            && self.change_forwarder.as_ref().is_none_or(|feed| feed.has_start_position(role))
    }

    /// Waits for the time or the condition in `action`. If it has neither, never completes.
    async fn wait_for_action(&self, action: SchedulerAction, role: &Role) {
        match action {
            SchedulerAction::WaitUntil(time) => sleep_until(time).await,
            SchedulerAction::WaitForDatabase => {
                self.source.health.wait_until_healthy().await;
                if let Some(feed) = &self.change_forwarder {
                    feed.wait_for_start_position(role).await;
                }
            }
            SchedulerAction::StartScan | SchedulerAction::WaitForEvent => pending().await,
        }
    }

    /// Starts a scan in the background, so that patches continue while it runs.
    fn start_scan(&self, state: &mut TermState) {
        state.ids_changed_during_scan = HashSet::default();
        state.has_scan_outdated_settings = false;
        let (source, config) = (self.source.clone(), self.config.clone());
        let scan = async move { scan_and_rank(&source, &config, |_| {}).await };
        state.running_scan.spawn(run_at_low_priority(scan));
    }

    /// Patches a finished scan with the changes that arrived while it ran, publishes it, and makes
    /// it the term's ranking state.
    async fn apply_scan_result(
        &self,
        state: &mut TermState,
        result: ScanResult,
        stop: &CancellationToken,
    ) {
        let (mut ranking, stats) = match result {
            Ok(scan) => scan,
            Err(error) => return self.handle_scan_error(state, error),
        };
        if state.ranking.is_none() && state.term.role.is_holder() {
            // New versions must be above those that the previous holder left in Redis.
            self.snapshots.sync_from_redis().await;
        }
        let pending_ids = self.commands.take_changed_ids();
        state.ids_changed_during_scan.extend(pending_ids.iter().cloned());
        let changed_ids = state.ids_changed_during_scan.iter().cloned().collect();
        match stop.run_until_cancelled(patch_ranking(&mut ranking, &self.source, changed_ids)).await
        {
            Some(Ok(_)) => state.ids_changed_during_scan = HashSet::default(),
            Some(Err(error)) => {
                self.commands.push_changed_ids(&pending_ids);
                return self.handle_scan_error(state, error);
            }
            None => {
                // The successor receives the scan as one that has just finished.
                self.commands.push_changed_ids(&pending_ids);
                state.running_scan.spawn(ready(Ok((ranking, stats))));
                return;
            }
        }
        if self.publisher.publish_ranking(&mut state.term, &ranking, None, self.source.now()).await
        {
            let duration = state.scheduler.get_scan_duration(Instant::now());
            record_scan_metrics(&self.metrics, &ranking, &stats, duration);
            state.ranking = Some(ranking);
        } else {
            tracing::warn!(
                "a scan's result is discarded, because the term ended before it was published"
            );
            self.metrics.count_scan(ScanOutcome::Discarded);
        }
        state.notify_scheduler(SchedulerEvent::ScanSucceeded);
    }

    /// Counts a failed scan, reports `error`, and lets the scheduler decide on a retry.
    fn handle_scan_error(&self, state: &mut TermState, error: SourceError) {
        self.metrics.count_scan(ScanOutcome::Failed);
        if state.has_scan_outdated_settings {
            // The error says nothing about the current settings, so it must not count as fatal.
            tracing::info!("a scan from before the reload failed, and is repeated: {error}");
            state.notify_scheduler(SchedulerEvent::ScanFailed);
            return state.notify_scheduler(SchedulerEvent::DatabaseSettingsChanged);
        }
        if error.is_connection_error() {
            self.source.record_connection_failure(&error);
            state.notify_scheduler(SchedulerEvent::ScanLostConnection);
        } else {
            self.error_log.warn(format!("the scan of {} failed: {error}", self.config.database));
            state.notify_scheduler(SchedulerEvent::ScanFailed);
        }
        self.source_errors.send_replace(Some(error));
    }

    /// Applies the pending changed ids to the served lists, and sets the cooldown for the next
    /// batch.
    async fn apply_changes(&self, state: &mut TermState, stop: &CancellationToken) {
        let started_at = Instant::now();
        let ids = self.commands.take_changed_ids();
        if !state.running_scan.is_empty() {
            state.ids_changed_during_scan.extend(ids.iter().cloned());
        }
        let completed = match state.ranking {
            Some(_) => self.patch_and_publish(state, &ids, stop).await,
            None => self.remove_unpublished_articles(state, &ids, stop).await,
        };
        if completed.is_none() {
            self.commands.push_changed_ids(&ids);
        }
        let cooldown = MAX_PATCH_COOLDOWN.min(started_at.elapsed() * PATCH_COOLDOWN_FACTOR);
        state.next_patch_allowed_at = Instant::now() + cooldown;
    }

    /// Patches the ranking state with `ids`, and publishes the lists that changed. Returns `None`
    /// if `stop` interrupted a lookup.
    async fn patch_and_publish(
        &self,
        state: &mut TermState,
        ids: &[Id],
        stop: &CancellationToken,
    ) -> Option<()> {
        let ranking = state.ranking.as_mut()?;
        match stop.run_until_cancelled(patch_ranking(ranking, &self.source, ids.to_vec())).await? {
            Ok(patch) => {
                self.metrics.rerank_seconds.set(patch.ranking_time.as_secs_f64());
                let (changed_lists, now) = (&patch.changed_lists[..], self.source.now());
                if !changed_lists.is_empty()
                    && self
                        .publisher
                        .publish_ranking(&mut state.term, ranking, Some(changed_lists), now)
                        .await
                {
                    self.metrics.patches.inc();
                }
            }
            Err(error) => {
                self.error_log.warn(format!("a patch failed, so a scan follows: {error}"));
                state.ranking = None;
                state.notify_scheduler(SchedulerEvent::PatchFailed);
            }
        }
        Some(())
    }

    /// Removes those of `ids` that are no longer published from the served lists, which is all that
    /// is possible without a ranking state. A failed lookup is ignored, since a scan will follow.
    /// Returns `None` if `stop` interrupted the lookup.
    async fn remove_unpublished_articles(
        &self,
        state: &mut TermState,
        ids: &[Id],
        stop: &CancellationToken,
    ) -> Option<()> {
        if self.snapshots.get_current_snapshot().is_none() || self.source.health.is_failing() {
            return Some(());
        }
        let mut articles =
            stop.run_until_cancelled(self.source.look_up_articles(ids)).await?.unwrap_or_default();
        let now = self.source.now();
        articles.retain(|_, article| article.rows.iter().all(|(row, _)| row.published_at > now));
        if !articles.is_empty() {
            self.publisher.remove_articles(&mut state.term, &articles.into_keys().collect()).await;
        }
        Some(())
    }
}

/// Waits until `role` is the holder's, and Redis has lost the snapshot.
async fn wait_for_missing_snapshot(role: &Role) {
    match role {
        Role::Holder(lease) => lease.snapshot_missing.notified().await,
        _ => pending().await,
    }
}
