//! The lease: the lock in Redis whose holder ranks for the whole cluster.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::redis_store::{Lock, RedisStore};

const LEASE_TTL: Duration = Duration::from_secs(10);

/// One acquisition of the lease, shared by the task that renews it and the ranker.
pub struct Lease {
    pub lock: Lock,
    /// Notified when Redis no longer has the snapshot, so that the ranker writes it again.
    pub snapshot_missing: Notify,
    /// Counted from before each command is sent, so it is no later than the expiry in Redis.
    expires_at: Mutex<Instant>,
    has_resigned: AtomicBool,
}

impl Lease {
    /// Creates a lease with a new token. The caller must then acquire its `lock`.
    pub(super) fn new(redis: &RedisStore) -> Self {
        Self {
            lock: redis.new_lease_lock(LEASE_TTL),
            snapshot_missing: Notify::new(),
            expires_at: Mutex::new(Instant::now() + LEASE_TTL),
            has_resigned: AtomicBool::new(false),
        }
    }

    /// Whether this node still holds the lease. It is renewed if Redis is available, and otherwise
    /// the local clock decides.
    pub async fn verify(&self, redis: &RedisStore) -> bool {
        if !redis.health.is_failing()
            && let Ok(false) = self.renew(redis).await
        {
            return false;
        }
        !self.is_expired()
    }

    /// Whether the lease has expired by the local clock.
    pub fn is_expired(&self) -> bool {
        Instant::now() >= *self.expires_at.lock()
    }

    /// Makes the lease manager release the lease instead of renewing it.
    pub fn resign(&self) {
        self.has_resigned.store(true, Relaxed);
    }

    pub(super) fn has_resigned(&self) -> bool {
        self.has_resigned.load(Relaxed)
    }

    /// Extends the lease. Returns `false` if it was lost.
    pub(super) async fn renew(&self, redis: &RedisStore) -> Result<bool> {
        let sent_at = Instant::now();
        let is_held = redis.renew_lock(&self.lock).await?;
        *self.expires_at.lock() = if is_held { sent_at + LEASE_TTL } else { sent_at };
        Ok(is_held)
    }
}
