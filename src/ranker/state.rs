//! The mutable state of the ranker, and the part of it that a reload carries over.

use foldhash::HashSet;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::publisher::Term;
use super::refresh::ScanResult;
use super::scheduler::{ScanScheduler, SchedulerEvent};
use crate::cluster::Role;
use crate::ranking::id::Id;
use crate::ranking::state::RankingState;

/// Everything that belongs to one term. Dropping it cancels its scan.
pub struct TermState {
    pub term: Term,
    pub scheduler: ScanScheduler,
    /// `None` before the term's first scan, and after a failed patch.
    pub ranking: Option<RankingState>,
    /// Holds at most one task.
    pub running_scan: JoinSet<ScanResult>,
    /// The running scan may have read these articles before they changed.
    pub ids_changed_during_scan: HashSet<Id>,
    /// Whether a reload has changed the database's URL or timeout since the running scan started.
    pub has_scan_outdated_settings: bool,
    pub next_patch_allowed_at: Instant,
}

impl TermState {
    /// Creates the state of a new term in `role`, with no scan due.
    pub fn new(role: Role) -> Self {
        let now = Instant::now();
        Self {
            term: Term { role, last_snapshot: None },
            scheduler: ScanScheduler::new(now),
            ranking: None,
            running_scan: JoinSet::new(),
            ids_changed_during_scan: HashSet::default(),
            has_scan_outdated_settings: false,
            next_patch_allowed_at: now,
        }
    }

    /// Reports `event` to the scheduler, at the current time.
    pub fn notify_scheduler(&mut self, event: SchedulerEvent) {
        self.scheduler.handle_event(event, Instant::now());
    }
}

/// What a stopped ranker leaves for its successor with the same fingerprint.
#[derive(Default)]
pub struct RankerHandover {
    /// The successor continues this term if it starts in the same role.
    pub(super) term_state: Option<TermState>,
    /// Whether the node has had any role other than `Undecided` with this fingerprint.
    pub(super) has_decided_role: bool,
}

impl RankerHandover {
    /// Whether the node was a ranker, so that there is a term to continue.
    pub fn has_term(&self) -> bool {
        self.term_state.is_some()
    }

    /// Makes the successor repeat the last scan if it failed, or the running one if it fails. It is
    /// for a reload that changes the database's URL or timeout, which may remove the cause.
    pub fn retry_failed_scan(&mut self) {
        if let Some(state) = &mut self.term_state {
            state.has_scan_outdated_settings = true;
            state.notify_scheduler(SchedulerEvent::DatabaseSettingsChanged);
        }
    }

    /// Lets a successor that has no Redis continue the term, whether it was as holder or as solo.
    pub fn convert_to_solo(&mut self) {
        if let Some(state) = &mut self.term_state {
            state.term.role = Role::Solo;
        }
    }
}
