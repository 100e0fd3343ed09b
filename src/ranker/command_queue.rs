//! The work that is pending for the ranker. Adding to it never waits, and duplicates are merged.

use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::cluster::MAX_PENDING_IDS;
use crate::ranking::id::Id;

/// Changed ids are collected for this long, and then patched as one batch.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RankerCommand {
    /// Scan now.
    Refresh,
    /// Scan as soon as the rate limit allows, since any article may have changed.
    Rescan,
    /// Like `Rescan`, and invalidate all cards, since the queue discarded its ids.
    Overflow,
}

#[derive(Default)]
pub struct CommandQueue {
    pending: Mutex<PendingWork>,
    work_added: Notify,
}

#[derive(Default)]
struct PendingWork {
    commands: HashSet<RankerCommand>,
    changed_ids: HashSet<Id>,
    debounce_deadline: Option<Instant>,
}

impl CommandQueue {
    pub fn push_command(&self, command: RankerCommand) {
        self.pending.lock().commands.insert(command);
        self.work_added.notify_one();
    }

    /// Adds `ids` to the next patch. Past `MAX_PENDING_IDS`, all ids are replaced by one
    /// [`RankerCommand::Overflow`].
    pub fn push_changed_ids(&self, ids: &[Id]) {
        if ids.is_empty() {
            return;
        }
        let mut pending = self.pending.lock();
        pending.changed_ids.extend(ids.iter().cloned());
        pending.debounce_deadline.get_or_insert_with(|| Instant::now() + DEBOUNCE_INTERVAL);
        if pending.changed_ids.len() > MAX_PENDING_IDS {
            (pending.changed_ids, pending.debounce_deadline) = Default::default();
            pending.commands.insert(RankerCommand::Overflow);
        }
        self.work_added.notify_one();
    }

    pub(super) fn take_commands(&self) -> HashSet<RankerCommand> {
        std::mem::take(&mut self.pending.lock().commands)
    }

    /// When the pending ids are due to be patched. `None` if there are none.
    pub(super) fn debounce_deadline(&self) -> Option<Instant> {
        self.pending.lock().debounce_deadline
    }

    pub(super) fn take_changed_ids(&self) -> Vec<Id> {
        let mut pending = self.pending.lock();
        pending.debounce_deadline = None;
        std::mem::take(&mut pending.changed_ids).into_iter().collect()
    }

    /// Waits until something has been pushed since the last call returned.
    pub(super) async fn wait_for_work(&self) {
        self.work_added.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duplicate_ids_merge_and_too_many_overflow() {
        let queue = CommandQueue::default();
        let ids: Vec<Id> = (0..=MAX_PENDING_IDS).map(|id| id.to_string().into()).collect();
        queue.push_changed_ids(&ids[1..]);
        queue.push_changed_ids(&ids[1..]);
        assert!(queue.take_commands().is_empty());
        queue.push_changed_ids(&ids[..1]);
        assert_eq!(queue.take_commands(), HashSet::from_iter([RankerCommand::Overflow]));
        assert_eq!((queue.debounce_deadline(), queue.take_changed_ids()), (None, vec![]));
    }
}
