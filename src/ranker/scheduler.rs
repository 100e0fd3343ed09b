//! Decides when to scan. This is a pure state machine: it does no I/O and reads no clock.
//!
//! The ranker reports what happens with [`ScanScheduler::handle_event`], and then gets its next
//! step from [`ScanScheduler::next_action`].

use std::time::Duration;

use tokio::time::Instant;

use crate::resilience::Backoff;

const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub enum SchedulerEvent {
    /// `ranking.schedule` fired. The scan starts after `jitter`.
    Tick { jitter: Duration },
    /// An operator or a reload requested a scan.
    RefreshRequested,
    /// Any article may have changed.
    RescanRequested,
    /// Changed ids are pending, and there is no ranking state to patch.
    ChangesPendingWithoutState,
    /// A patch failed, which discarded the ranking state.
    PatchFailed,
    /// A reload changed the database's URL or timeout, so a scan that failed may now succeed.
    DatabaseSettingsChanged,
    /// The running scan returned its result.
    ScanSucceeded,
    /// The running scan could not connect, or lost its connection.
    ScanLostConnection,
    /// The running scan failed in any other way, such as an invalid query or a timeout.
    ScanFailed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SchedulerAction {
    /// The caller must start a scan, and later report how it ended.
    StartScan,
    /// A scan is due at this time.
    WaitUntil(Instant),
    /// A scan is due now, but the database is not ready for it.
    WaitForDatabase,
    /// No scan is due, or one is running.
    WaitForEvent,
}

#[derive(Debug)]
pub struct ScanScheduler {
    /// When the next scan is due, if one has been requested.
    next_scan_at: Option<Instant>,
    /// When the running scan started, if there is one.
    running_since: Option<Instant>,
    /// The end of the last scan plus its duration. Scans that changes cause wait until then, so
    /// that they occupy the database for at most half of the time.
    next_scan_allowed_at: Instant,
    /// Set by a failed query, so that pending changes do not repeat it before the next tick.
    has_last_scan_failed: bool,
    retry_backoff: Backoff,
}

impl ScanScheduler {
    /// Creates a scheduler with no scan due.
    pub fn new(now: Instant) -> Self {
        Self {
            next_scan_at: None,
            running_since: None,
            next_scan_allowed_at: now,
            has_last_scan_failed: false,
            retry_backoff: Backoff::new(INITIAL_RETRY_DELAY, MAX_RETRY_DELAY),
        }
    }

    pub fn handle_event(&mut self, event: SchedulerEvent, now: Instant) {
        use SchedulerEvent::*;
        match event {
            // The running scan serves these. In particular, a scan that takes longer than the
            // schedule's interval is not followed by another one at once.
            Tick { .. } | ChangesPendingWithoutState | PatchFailed
                if self.running_since.is_some() => {}
            ChangesPendingWithoutState if self.has_last_scan_failed => {}
            Tick { jitter } => self.schedule_scan(now + jitter),
            DatabaseSettingsChanged if !self.has_last_scan_failed => {}
            RefreshRequested | DatabaseSettingsChanged => self.schedule_scan(now),
            RescanRequested | ChangesPendingWithoutState | PatchFailed => {
                self.schedule_scan(self.next_scan_allowed_at);
            }
            ScanSucceeded => {
                self.end_scan(now);
                self.retry_backoff.reset();
            }
            ScanLostConnection => {
                self.end_scan(now);
                let retry_at = now + self.retry_backoff.next_delay();
                self.next_scan_at = Some(retry_at);
                self.next_scan_allowed_at = self.next_scan_allowed_at.max(retry_at);
            }
            ScanFailed => {
                self.end_scan(now);
                self.has_last_scan_failed = true;
            }
        }
    }

    /// Returns what the caller must do at `now`. After returning [`SchedulerAction::StartScan`],
    /// it counts that scan as running.
    pub fn next_action(&mut self, now: Instant, is_database_ready: bool) -> SchedulerAction {
        match self.next_scan_at.filter(|_| self.running_since.is_none()) {
            None => SchedulerAction::WaitForEvent,
            Some(due_at) if now < due_at => SchedulerAction::WaitUntil(due_at),
            Some(_) if !is_database_ready => SchedulerAction::WaitForDatabase,
            Some(_) => {
                (self.next_scan_at, self.running_since) = (None, Some(now));
                self.has_last_scan_failed = false;
                SchedulerAction::StartScan
            }
        }
    }

    /// Returns how long the running scan has taken by `now`, or zero if there is none.
    pub fn get_scan_duration(&self, now: Instant) -> Duration {
        self.running_since.map_or_default(|started_at| now - started_at)
    }

    /// Makes a scan due at `due_at`, unless one is due earlier.
    fn schedule_scan(&mut self, due_at: Instant) {
        self.next_scan_at = Some(self.next_scan_at.map_or(due_at, |time| time.min(due_at)));
    }

    /// Applies the rate limit, also to a scan that was requested while this one ran.
    fn end_scan(&mut self, now: Instant) {
        self.next_scan_allowed_at = now + self.get_scan_duration(now);
        self.next_scan_at = self.next_scan_at.map(|_| self.next_scan_allowed_at);
        self.running_since = None;
    }
}

#[cfg(test)]
mod tests {
    use SchedulerAction::*;
    use SchedulerEvent::*;
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::proptest_config;

    const SECOND: Duration = Duration::from_secs(1);
    const TICK: SchedulerEvent = Tick { jitter: Duration::ZERO };

    /// Returns a scheduler whose first scan has been running for 3 s, and the current time.
    fn start_first_scan() -> (ScanScheduler, Instant) {
        let started_at = Instant::now();
        let mut scheduler = ScanScheduler::new(started_at);
        assert_eq!(scheduler.next_action(started_at, true), WaitForEvent);
        scheduler.handle_event(RefreshRequested, started_at);
        assert_eq!(scheduler.next_action(started_at, true), StartScan);
        (scheduler, started_at + 3 * SECOND)
    }

    #[test]
    fn next_scan_depends_on_the_events_around_the_end_of_the_last() {
        let cases: [(&[SchedulerEvent], Option<u32>); 15] = [
            // Each case has the seconds until the next scan.
            (&[ScanSucceeded], None),
            (&[ScanSucceeded, Tick { jitter: SECOND }], Some(1)),
            (&[ScanSucceeded, RefreshRequested], Some(0)),
            (&[ScanSucceeded, RescanRequested], Some(3)),
            (&[ScanSucceeded, PatchFailed], Some(3)),
            (&[ScanSucceeded, RescanRequested, TICK], Some(0)),
            (&[TICK, PatchFailed, ChangesPendingWithoutState, ScanSucceeded], None),
            (&[RefreshRequested, ScanSucceeded], Some(3)),
            (&[RescanRequested, ScanSucceeded], Some(3)),
            (&[ScanSucceeded, ChangesPendingWithoutState], Some(3)),
            (&[ScanFailed], None),
            (&[ScanFailed, ChangesPendingWithoutState], None),
            (&[ScanFailed, TICK], Some(0)),
            (&[ScanFailed, DatabaseSettingsChanged], Some(0)),
            (&[ScanSucceeded, DatabaseSettingsChanged], None),
        ];
        for (events, seconds) in cases {
            let (mut scheduler, now) = start_first_scan();
            events.iter().for_each(|event| scheduler.handle_event(*event, now));
            let expected = match seconds {
                None => WaitForEvent,
                Some(0) => StartScan,
                Some(seconds) => WaitUntil(now + seconds * SECOND),
            };
            assert_eq!(scheduler.next_action(now, true), expected, "{events:?}");
        }
    }

    #[test]
    fn due_scan_waits_for_the_database() {
        let (mut scheduler, now) = start_first_scan();
        scheduler.handle_event(ScanSucceeded, now);
        scheduler.handle_event(TICK, now);
        assert_eq!(scheduler.next_action(now, false), WaitForDatabase);
        assert_eq!(scheduler.next_action(now + 60 * SECOND, true), StartScan);
    }

    #[test]
    fn lost_connections_back_off_until_a_scan_succeeds() {
        let (mut scheduler, mut now) = start_first_scan();
        for _ in 0..2 {
            for max_delay in [200, 400, 800, 1600, 2000, 2000].map(Duration::from_millis) {
                scheduler.handle_event(ScanLostConnection, now);
                scheduler.handle_event(ChangesPendingWithoutState, now);
                let WaitUntil(retry_at) = scheduler.next_action(now, true) else {
                    panic!("no delayed retry: {scheduler:?}")
                };
                assert!((max_delay / 2..=max_delay).contains(&(retry_at - now)));
                now = retry_at;
                assert_eq!(scheduler.next_action(now, true), StartScan);
            }
            scheduler.handle_event(ScanSucceeded, now);
            scheduler.handle_event(TICK, now);
            assert_eq!(scheduler.next_action(now, true), StartScan);
        }
    }

    proptest! {
        #![proptest_config(proptest_config(256))]

        #[test]
        fn rescans_never_overlap_are_never_lost_and_use_at_most_half_of_the_time(
            steps in proptest::collection::vec((any::<bool>(), any::<bool>(), 0..5000_u64), 1..40),
        ) {
            let mut now = Instant::now();
            let mut scheduler = ScanScheduler::new(now);
            let (mut started_at, mut earliest_start, mut is_rescan_owed) = (None, now, false);
            for (requests_rescan, ends_scan, elapsed_millis) in steps {
                now += Duration::from_millis(elapsed_millis);
                if requests_rescan {
                    scheduler.handle_event(RescanRequested, now);
                    is_rescan_owed = true;
                }
                if let Some(started_at) = started_at.take_if(|_| ends_scan) {
                    scheduler.handle_event(ScanSucceeded, now);
                    earliest_start = now + (now - started_at);
                }
                let expects_start = is_rescan_owed && started_at.is_none() && now >= earliest_start;
                prop_assert_eq!(scheduler.next_action(now, true) == StartScan, expects_start);
                if expects_start {
                    (started_at, is_rescan_owed) = (Some(now), false);
                }
            }
        }
    }
}
