//! Renders the ranking state, installs the snapshot on this node, and then writes it to Redis.

use std::sync::{Arc, Weak};

use foldhash::HashSet;

use crate::cluster::{Event, EventPublisher, Role, RoleWatch};
use crate::config::Config;
use crate::ranking::Millis;
use crate::ranking::id::Id;
use crate::ranking::state::{ListId, RankingState};
use crate::redis_store::RedisStore;
use crate::render::{Snapshot, Version};
use crate::snapshot::{Freshness, MAX_CLOCK_SKEW_MS, SnapshotCache};
use crate::telemetry::ErrorLog;

pub struct Publisher {
    pub config: Arc<Config>,
    pub error_log: Arc<ErrorLog>,
    pub roles: RoleWatch,
    pub snapshots: Arc<SnapshotCache>,
    /// During a reload that changes the fingerprint, the cache that still serves requests. New
    /// versions must be above its version too.
    pub previous_snapshots: Weak<SnapshotCache>,
    pub redis: Option<Arc<RedisStore>>,
    pub events: EventPublisher,
}

/// One uninterrupted period in one role. Nothing is published for a term that has ended.
pub struct Term {
    pub role: Role,
    /// The last snapshot that was published in this term.
    pub last_snapshot: Option<Arc<Snapshot>>,
}

impl Publisher {
    /// Renders `changed_lists` of `ranking`, installs the snapshot, and writes it to Redis. Returns
    /// `false` if `term` has ended, in which case no reader sees the result.
    ///
    /// It renders all lists if `changed_lists` is `None` or the term has published nothing yet. It
    /// also does so, with lower versions, if the served version is far ahead of `now`, the
    /// database's time, because that version came from a wrong clock.
    pub(super) async fn publish_ranking(
        &self,
        term: &mut Term,
        ranking: &RankingState,
        changed_lists: Option<&[ListId]>,
        now: Millis,
    ) -> bool {
        let boards = &self.config.articles.boards;
        let served_version = self.get_served_version();
        let was_clock_wrong = served_version > now as Version + MAX_CLOCK_SKEW_MS;
        let min_version = if was_clock_wrong { 0 } else { served_version + 1 };
        let patch = term.last_snapshot.clone().zip(changed_lists).filter(|_| !was_clock_wrong);
        let snapshot = match &patch {
            Some((base, list_ids)) => base.render_changes(boards, ranking, list_ids, min_version),
            None => Snapshot::render(boards, ranking, min_version),
        };
        self.commit_snapshot(term, Arc::new(snapshot), patch.map(|(base, _)| base)).await
    }

    /// Removes `ids` from the lists that are being served, for a ranker that has no ranking state.
    /// Those lists are short until its scan is published.
    pub(super) async fn remove_articles(&self, term: &mut Term, ids: &HashSet<Id>) {
        self.snapshots.sync_from_redis().await;
        let Some(base) = self.snapshots.get_current_snapshot() else { return };
        let Some(snapshot) = base.without_articles(ids, self.get_served_version() + 1) else {
            return;
        };
        if self.snapshots.has_unknown_age() {
            // The rest of it is still of unknown age, so it must reach neither Redis nor the
            // export.
            self.snapshots.install(Arc::new(snapshot), Freshness::Stale).await;
        } else {
            self.commit_snapshot(term, Arc::new(snapshot), Some(base)).await;
        }
    }

    /// As the holder, writes the term's last snapshot to Redis and announces it. With `base`, only
    /// the lists that changed since then are written. If the write fails, resigns the lease.
    pub(super) async fn write_to_redis(&self, term: &Term, base: Option<&Snapshot>) {
        let (Role::Holder(lease), Some(redis), Some(snapshot)) =
            (&term.role, &self.redis, &term.last_snapshot)
        else {
            return;
        };
        let mut result = redis.write_snapshot(&lease.lock, snapshot, base).await;
        if result.is_err() {
            // The failure discarded the connection, which may only have been closed while idle.
            result = redis.write_snapshot(&lease.lock, snapshot, base).await;
        }
        match result {
            Ok(true) => {
                let fingerprint = self.config.fingerprint.clone();
                self.events
                    .publish(Event::Published { fingerprint, version: snapshot.version })
                    .await;
            }
            Ok(false) => tracing::warn!("Redis rejected the snapshot, because the lease was lost"),
            Err(error) => {
                self.error_log
                    .warn(format!("cannot publish to Redis, so the lease is released: {error:#}"));
                lease.resign();
            }
        }
    }

    /// Returns the highest version that this node's readers may have seen.
    fn get_served_version(&self) -> Version {
        let caches = [self.snapshots.clone()].into_iter().chain(self.previous_snapshots.upgrade());
        caches.filter_map(|cache| Some(cache.get_current_snapshot()?.version)).max().unwrap_or(0)
    }

    /// Installs `snapshot` and writes its changes since `base` to Redis. Returns `false`, and does
    /// neither, if `term` has ended.
    async fn commit_snapshot(
        &self,
        term: &mut Term,
        snapshot: Arc<Snapshot>,
        base: Option<Arc<Snapshot>>,
    ) -> bool {
        snapshot.precompress().await;
        if !self.verify_term(&term.role).await {
            return false;
        }
        // The term can also end while the install waits for the disk.
        let is_term_valid = || self.is_term_valid_locally(&term.role);
        let install =
            self.snapshots.install_if(snapshot.clone(), Freshness::JustPublished, is_term_valid);
        if !install.await && !is_term_valid() {
            return false;
        }
        term.last_snapshot = Some(snapshot);
        self.write_to_redis(term, base.as_deref()).await;
        true
    }

    /// Whether this node still has `role`. For a holder, this renews the lease in Redis.
    async fn verify_term(&self, role: &Role) -> bool {
        if let (Role::Holder(lease), Some(redis)) = (role, &self.redis)
            && !lease.verify(redis).await
        {
            return false;
        }
        self.is_term_valid_locally(role)
    }

    /// Whether this node still has `role`, as far as it can tell without Redis.
    fn is_term_valid_locally(&self, role: &Role) -> bool {
        let is_lease_expired = matches!(role, Role::Holder(lease) if lease.is_expired());
        !is_lease_expired && self.roles.current() == *role
    }
}
