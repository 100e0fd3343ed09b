//! Coalesces requests to sync the snapshot from Redis, so that one sync runs at a time.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use tokio::sync::{Notify, watch};

use crate::render::Version;

/// Any number of callers request syncs, and one task performs them.
#[derive(Default)]
pub struct SyncCoalescer {
    sync_requested: Notify,
    /// Set from the first call of [`Self::request_sync_unless_pending`] until a sync completes.
    is_request_pending: AtomicBool,
    /// The version that the holder announced since the last sync started, or 0.
    announced_version: AtomicU64,
    started_count: AtomicU64,
    completed_count: watch::Sender<u64>,
    has_last_sync_failed: AtomicBool,
}

impl SyncCoalescer {
    /// Requests a sync unless such a request is pending. Returns whether this call requested it.
    pub fn request_sync_unless_pending(&self) -> bool {
        let is_first_request = !self.is_request_pending.swap(true, SeqCst);
        if is_first_request {
            self.sync_requested.notify_one();
        }
        is_first_request
    }

    /// Requests a sync that starts after this call, and passes `announced_version` to it.
    pub fn request_version(&self, announced_version: Option<Version>) {
        self.announced_version.store(announced_version.unwrap_or(0), SeqCst);
        self.sync_requested.notify_one();
    }

    /// Requests a sync that starts after this call, and waits until it completes. One that is
    /// already running does not count, since it may have read Redis too early.
    pub async fn wait_for_next_sync(&self) {
        let started_count = self.started_count.load(SeqCst);
        self.sync_requested.notify_one();
        let _ = self.completed_count.subscribe().wait_for(|count| *count > started_count).await;
    }

    /// Whether the last sync was too slow, or did not renew the local snapshot.
    pub fn has_last_sync_failed(&self) -> bool {
        self.has_last_sync_failed.load(SeqCst)
    }

    /// Counts the running sync as failed until it completes, because a request timed out on it.
    pub fn record_timeout(&self) {
        self.has_last_sync_failed.store(true, SeqCst);
    }

    /// For the sync task: waits for a request. Returns the announced version, if there is one.
    pub async fn begin_sync(&self) -> Option<Version> {
        self.sync_requested.notified().await;
        self.started_count.fetch_add(1, SeqCst);
        Some(self.announced_version.swap(0, SeqCst)).filter(|version| *version > 0)
    }

    /// For the sync task: wakes the waiters. `is_renewed` is whether the sync made the local
    /// snapshot fresh.
    pub fn complete_sync(&self, is_renewed: bool) {
        self.has_last_sync_failed.store(!is_renewed, SeqCst);
        self.is_request_pending.store(false, SeqCst);
        self.completed_count.send_replace(self.started_count.load(SeqCst));
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::poll;

    use super::*;

    #[tokio::test]
    async fn waiter_is_not_released_by_a_sync_that_started_before_it() {
        let coalescer = SyncCoalescer::default();
        assert!(
            coalescer.request_sync_unless_pending() && !coalescer.request_sync_unless_pending()
        );
        coalescer.begin_sync().await;
        let mut waiter = pin!(coalescer.wait_for_next_sync());
        assert!(poll!(&mut waiter).is_pending());
        coalescer.complete_sync(true);
        assert!(poll!(&mut waiter).is_pending());
        coalescer.begin_sync().await;
        coalescer.complete_sync(true);
        assert!(poll!(&mut waiter).is_ready());
    }
}
