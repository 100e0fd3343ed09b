//! The task that reads the snapshot from Redis into the [`SnapshotCache`], on request.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::cache::{Freshness, MAX_CLOCK_SKEW_MS, SnapshotCache};
use crate::redis_store::RedisStore;
use crate::render::Version;
use crate::runtime::run_on_pooled_thread;

/// Allows at most 20 syncs a second.
const MIN_SYNC_INTERVAL: Duration = Duration::from_millis(50);

pub struct RedisSync {
    pub snapshots: Arc<SnapshotCache>,
    pub redis: Arc<RedisStore>,
    pub board_count: usize,
}

impl RedisSync {
    pub async fn run(self: Arc<Self>) {
        let coalescer = &self.snapshots.sync_coalescer;
        loop {
            let announced_version = coalescer.begin_sync().await;
            let is_renewed = self.sync_snapshot(announced_version).await.unwrap_or_else(|error| {
                let message = format!("cannot read the lists in Redis: {error:#}");
                self.redis.health.warn_if_healthy(message);
                false
            });
            coalescer.complete_sync(is_renewed);
            tokio::time::sleep(MIN_SYNC_INTERVAL).await;
        }
    }

    /// Installs the snapshot that is in Redis. Returns `false` if there is none, or if it is older
    /// than the local one. `announced_version` is a version that the holder has just published.
    async fn sync_snapshot(&self, announced_version: Option<Version>) -> Result<bool> {
        // A local version far above the announced one came from a wrong clock, so its lists are
        // not reused.
        let local = self.snapshots.get_current_snapshot().filter(|local| {
            announced_version.is_none_or(|announced| local.version <= announced + MAX_CLOCK_SKEW_MS)
        });
        let has_local = local.is_some();
        let (redis, board_count) = (self.redis.clone(), self.board_count);
        // Parsing a large snapshot takes long enough to delay requests.
        let read = run_on_pooled_thread(async move {
            redis.read_snapshot(board_count, local.as_deref()).await
        });
        let Some(snapshot) = read.await? else { return Ok(false) };
        let is_announced = announced_version.is_some_and(|announced| snapshot.version >= announced);
        let freshness =
            if is_announced && !has_local { Freshness::JustPublished } else { Freshness::Fresh };
        Ok(self.snapshots.install(Arc::new(snapshot), freshness).await)
    }
}
