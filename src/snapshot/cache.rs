//! [`SnapshotCache`]: the read path of lists, and the one place where a snapshot is installed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use chrono::{DateTime, Utc};
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use super::file::get_snapshot_path;
use super::sync_coalescer::SyncCoalescer;
use super::writer::SnapshotWriter;
use crate::config::Config;
use crate::render::{Snapshot, Version};
use crate::telemetry::{HealthStatus, Tier};

const REDIS_SYNC_TIMEOUT: Duration = Duration::from_millis(100);
const FIRST_SCAN_TIMEOUT: Duration = Duration::from_secs(2);

/// A version that is this far above one just published came from a wrong clock.
pub const MAX_CLOCK_SKEW_MS: Version = 60_000;

pub struct SnapshotCache {
    config: Arc<Config>,
    /// `None` if the config has no Redis.
    redis_health: Option<Arc<HealthStatus>>,
    writer: Arc<SnapshotWriter>,
    file_path: Option<PathBuf>,
    current: ArcSwapOption<CachedSnapshot>,
    /// Serializes installs. Readers never take it.
    install_lock: Mutex<()>,
    /// Notifies background tasks of each new version.
    installed: watch::Sender<Option<Arc<Snapshot>>>,
    pub(super) sync_coalescer: SyncCoalescer,
}

struct CachedSnapshot {
    snapshot: Arc<Snapshot>,
    fresh_until: Instant,
    freshness: Freshness,
}

/// What is known about the age of a snapshot when it is installed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Freshness {
    /// This node or the holder published it a moment ago.
    JustPublished,
    /// It was read from Redis, or was fresh before a reload.
    Fresh,
    /// It was the latest known snapshot before a reload, but its TTL had passed.
    Expired,
    /// Its age is unknown, as for one from disk.
    Stale,
}

impl SnapshotCache {
    /// Creates an empty cache. It saves nothing until [`Self::activate_persistence`].
    pub fn new(
        config: &Arc<Config>,
        redis_health: Option<Arc<HealthStatus>>,
        writer: &Arc<SnapshotWriter>,
    ) -> Self {
        Self {
            config: config.clone(),
            redis_health,
            writer: writer.clone(),
            file_path: get_snapshot_path(config),
            current: ArcSwapOption::empty(),
            install_lock: Mutex::default(),
            installed: watch::Sender::new(None),
            sync_coalescer: SyncCoalescer::default(),
        }
    }

    /// Returns the local snapshot if it is fresh and at least `min_version`. Otherwise tries Redis,
    /// then the stale local snapshot, then waits up to `FIRST_SCAN_TIMEOUT` for the first scan.
    pub async fn get_snapshot(&self, min_version: Version) -> Option<(Arc<Snapshot>, Tier)> {
        if let Some(snapshot) = self.get_fresh_snapshot(min_version) {
            return Some((snapshot, Tier::Local));
        }
        // Boxed, so that the future of a local hit does not include the timers of a miss.
        Box::pin(async {
            if let Some(served) = self.renew_from_redis(min_version).await {
                return Some(served);
            }
            if let Some(snapshot) = self.get_current_snapshot() {
                return Some((snapshot, Tier::Stale));
            }
            let first_snapshot = timeout(FIRST_SCAN_TIMEOUT, self.wait_for_version(0)).await;
            first_snapshot.ok().map(|snapshot| (snapshot, Tier::Database))
        })
        .await
    }

    /// Returns the local snapshot, whatever its age.
    pub fn get_current_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.current.load().as_ref().map(|cached| cached.snapshot.clone())
    }

    /// Whether the local snapshot was installed as [`Freshness::Stale`], and has not been confirmed
    /// by Redis or replaced since.
    pub fn has_unknown_age(&self) -> bool {
        self.current.load().as_ref().is_some_and(|cached| cached.freshness == Freshness::Stale)
    }

    /// Whether the local snapshot comes from a scan after which no tick has been due.
    pub fn is_on_schedule(&self) -> bool {
        self.get_current_snapshot().is_some_and(|snapshot| {
            let scanned_at =
                DateTime::from_timestamp_millis(snapshot.get_min_list_version() as i64);
            self.config.schedule.find_next_tick(scanned_at.unwrap_or_default()) > Utc::now()
        })
    }

    /// Returns a receiver that changes with each new version.
    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Snapshot>>> {
        self.installed.subscribe()
    }

    /// Waits until every list of the local snapshot has a version of at least `min_version`.
    pub async fn wait_for_version(&self, min_version: Version) -> Arc<Snapshot> {
        let mut installed = self.subscribe();
        loop {
            let snapshot = installed.borrow_and_update().clone();
            match snapshot {
                Some(snapshot) if snapshot.get_min_list_version() >= min_version => {
                    return snapshot;
                }
                _ => drop(installed.changed().await),
            }
        }
    }

    /// Makes `incoming` the local snapshot, or renews the local one if it has the same version.
    /// Returns `false`, and changes nothing, if `incoming` is older. The exception is one that was
    /// just published and is over `MAX_CLOCK_SKEW_MS` older, which corrects a wrong clock.
    pub async fn install(&self, incoming: Arc<Snapshot>, freshness: Freshness) -> bool {
        self.install_if(incoming, freshness, || true).await
    }

    /// Like [`Self::install`], but also returns `false` if `should_commit` does. That is called
    /// after the last await, immediately before readers would get the snapshot.
    pub async fn install_if(
        &self,
        incoming: Arc<Snapshot>,
        freshness: Freshness,
        should_commit: impl FnOnce() -> bool,
    ) -> bool {
        incoming.precompress().await;
        let _guard = self.install_lock.lock().await;
        let (snapshot, is_new_version) = match self.get_current_snapshot() {
            None => (incoming, true),
            Some(local) if incoming.version > local.version => {
                (local.merge_with_newer(incoming), true)
            }
            Some(local) if incoming.version == local.version => (local, false),
            Some(local)
                if freshness == Freshness::JustPublished
                    && local.version > incoming.version + MAX_CLOCK_SKEW_MS =>
            {
                let (from, to) = (local.version, incoming.version);
                tracing::warn!(
                    "the version decreases from {from} to {to}: clock skew was over {MAX_CLOCK_SKEW_MS} ms"
                );
                (incoming, true)
            }
            Some(_) => return false,
        };
        if is_new_version {
            // Saved first, so that a node that is killed restarts with the version it last served.
            self.save_to_disk(Some(snapshot.clone())).await;
        }
        if !should_commit() {
            self.save_to_disk(self.get_current_snapshot()).await;
            return false;
        }
        let fresh_until = Instant::now() + self.compute_ttl(freshness);
        let cached = CachedSnapshot { snapshot: snapshot.clone(), fresh_until, freshness };
        self.current.store(Some(Arc::new(cached)));
        if is_new_version {
            self.installed.send_replace(Some(snapshot));
        }
        true
    }

    /// Makes this cache the only one whose snapshots are saved, and saves its current one.
    pub async fn activate_persistence(&self) {
        let _guard = self.install_lock.lock().await;
        self.writer.set_active_path(self.file_path.clone());
        self.save_to_disk(self.get_current_snapshot()).await;
    }

    /// Returns the local snapshot, and its freshness under `next_config`, which has the same
    /// fingerprint. Without Redis, `local_ttl` counts from the next tick, so a snapshot that has
    /// expired here may be fresh there.
    pub fn get_for_handover(&self, next_config: &Config) -> Option<(Arc<Snapshot>, Freshness)> {
        let freshness = if self.has_unknown_age() {
            Freshness::Stale
        } else if self.get_fresh_snapshot(0).is_some()
            || (next_config.redis.is_none() && self.is_on_schedule())
        {
            Freshness::Fresh
        } else {
            Freshness::Expired
        };
        Some((self.get_current_snapshot()?, freshness))
    }

    /// Requests a sync from Redis without waiting. `announced_version` is a version that the holder
    /// has just published.
    pub fn request_sync(&self, announced_version: Option<Version>) {
        self.sync_coalescer.request_version(announced_version);
    }

    /// Waits until a sync from Redis has succeeded or failed. With no Redis, returns at once.
    pub async fn sync_from_redis(&self) {
        if self.redis_health.is_some() {
            self.sync_coalescer.wait_for_next_sync().await;
        }
    }

    fn get_fresh_snapshot(&self, min_version: Version) -> Option<Arc<Snapshot>> {
        let cached = self.current.load();
        let cached = cached.as_ref().filter(|cached| cached.snapshot.version >= min_version)?;
        (Instant::now() < cached.fresh_until).then(|| cached.snapshot.clone())
    }

    /// Requests a sync for a request that found no fresh snapshot of at least `min_version`.
    ///
    /// If the local snapshot has only expired, just the first such request waits for the sync, and
    /// the others are served the local one. Returns `None` if Redis cannot provide a snapshot.
    async fn renew_from_redis(&self, min_version: Version) -> Option<(Arc<Snapshot>, Tier)> {
        let redis_health = self.redis_health.as_ref()?;
        let coalescer = &self.sync_coalescer;
        let expired =
            self.get_current_snapshot().filter(|snapshot| snapshot.version >= min_version);
        let is_first_request = coalescer.request_sync_unless_pending();
        // After a failed sync, a request waits for the next one only if it has no fallback.
        if redis_health.is_failing() || (expired.is_some() && coalescer.has_last_sync_failed()) {
            return None;
        }
        if let Some(snapshot) = expired.filter(|_| !is_first_request) {
            return Some((snapshot, Tier::Local));
        }
        if timeout(REDIS_SYNC_TIMEOUT, coalescer.wait_for_next_sync()).await.is_err() {
            coalescer.record_timeout();
        }
        self.get_fresh_snapshot(min_version).map(|snapshot| (snapshot, Tier::Redis))
    }

    /// Saves `snapshot`, if there is one and the config has a `snapshot_dir`.
    async fn save_to_disk(&self, snapshot: Option<Arc<Snapshot>>) {
        if let (Some(path), Some(snapshot)) = (&self.file_path, snapshot) {
            self.writer.save(path, snapshot).await;
        }
    }

    /// Returns how long a snapshot that is installed now stays fresh.
    fn compute_ttl(&self, freshness: Freshness) -> Duration {
        let Config { schedule, local_ttl, .. } = &*self.config;
        match (freshness, &self.redis_health) {
            (Freshness::Expired | Freshness::Stale, _) => Duration::ZERO,
            (_, Some(_)) => *local_ttl,
            (_, None) => schedule.get_time_until_next_tick() + *local_ttl,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use futures_util::poll;
    use tempfile::TempDir;

    use super::*;
    use crate::config::fixture::load_fixture_config;
    use crate::snapshot::file::restore_snapshot;

    fn new_snapshot(version: Version) -> Arc<Snapshot> {
        Arc::new(Snapshot::new(2, version, 0))
    }

    /// Creates a cache that holds `version`, and saves to the returned directory.
    async fn create_cache(version: Version) -> (SnapshotCache, TempDir) {
        let directory = tempfile::tempdir().unwrap();
        let config =
            Config { snapshot_dir: Some(directory.path().into()), ..load_fixture_config() };
        let writer = Arc::new(SnapshotWriter::new(&Arc::default()));
        let cache = SnapshotCache::new(&Arc::new(config), None, &writer);
        cache.activate_persistence().await;
        assert!(cache.install(new_snapshot(version), Freshness::JustPublished).await);
        (cache, directory)
    }

    async fn read_saved_version(cache: &SnapshotCache) -> Version {
        restore_snapshot(&cache.config, &Default::default()).await.unwrap().version
    }

    // Paused time does not advance while a write runs, so a slow test machine causes no timeout.

    #[tokio::test(start_paused = true)]
    async fn version_decreases_only_to_correct_a_wrong_clock() {
        let (cache, _directory) = create_cache(100_000).await;
        assert!(!cache.install(new_snapshot(99_999), Freshness::JustPublished).await);
        assert!(!cache.install(new_snapshot(1), Freshness::Fresh).await);
        assert_eq!(cache.get_current_snapshot().unwrap().version, 100_000);
        assert!(cache.install(new_snapshot(1), Freshness::JustPublished).await);
        assert_eq!(cache.get_current_snapshot().unwrap().version, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn install_that_is_not_committed_leaves_the_cache_and_the_file_unchanged() {
        let ((cache, _directory), is_lease_valid) = (create_cache(1).await, AtomicBool::new(true));
        let should_commit = || is_lease_valid.load(SeqCst);
        let mut install =
            pin!(cache.install_if(new_snapshot(2), Freshness::JustPublished, should_commit));
        assert!(poll!(&mut install).is_pending());
        is_lease_valid.store(false, SeqCst);
        assert!(!install.await);
        assert_eq!(cache.get_current_snapshot().unwrap().version, 1);
        assert_eq!(read_saved_version(&cache).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn hung_disk_delays_one_install_and_is_reported_until_it_recovers() {
        let (cache, _directory) = create_cache(1).await;
        let install =
            |version| Box::pin(cache.install(new_snapshot(version), Freshness::JustPublished));
        let hung_write = cache.writer.file.lock().await;
        assert!(install(2).await);
        assert!(poll!(install(3)).is_ready());
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert!(cache.writer.health.is_failing());

        drop(hung_write);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(!cache.writer.health.is_failing());
        assert_eq!(read_saved_version(&cache).await, 3);
        assert!(poll!(install(4)).is_pending());
    }

    #[tokio::test(start_paused = true)]
    async fn failed_write_is_retried_without_a_new_version() {
        let (cache, directory) = create_cache(1).await;
        std::fs::remove_dir_all(&directory).unwrap();
        std::fs::write(&directory, "not a directory").unwrap();
        assert!(cache.install(new_snapshot(2), Freshness::JustPublished).await);
        assert!(cache.writer.health.is_failing());
        std::fs::remove_file(&directory).unwrap();
        cache.writer.health.wait_until_healthy().await;
        assert_eq!(read_saved_version(&cache).await, 2);
    }
}
