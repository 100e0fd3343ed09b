//! The task that acquires and renews the lease, and so decides this node's role.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::lease::Lease;
use super::role::{Role, RoleWatch};
use crate::redis_store::RedisStore;
use crate::resilience::{Backoff, sleep_with_jitter};
use crate::source::Source;

const RENEW_INTERVAL: Duration = Duration::from_secs(1);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(500);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
/// Redis may fail for this long before the node becomes solo.
const REDIS_GRACE_PERIOD: Duration = Duration::from_millis(2500);
/// After resigning, a node does not try to acquire the lease for this long, so that another can.
const REACQUIRE_COOLDOWN: Duration = Duration::from_secs(8);

pub struct LeaseManager {
    redis: Arc<RedisStore>,
    source: Arc<Source>,
    role_sender: watch::Sender<Role>,
    state: Mutex<LeaseState>,
}

/// The state of a [`LeaseManager`], which a reload can move to the next one.
#[derive(Default)]
pub struct LeaseState {
    role: Role,
    /// The lease that Redis may have under this node's token. It is set before the attempt to
    /// acquire it, so that it is released even if the reply is lost.
    claimed_lease: Option<Arc<Lease>>,
    last_success_at: Option<Instant>,
    cooldown_until: Option<Instant>,
}

impl LeaseManager {
    pub fn new(redis: &Arc<RedisStore>, source: &Arc<Source>, state: LeaseState) -> Self {
        let role_sender = watch::Sender::new(state.role.clone());
        Self { redis: redis.clone(), source: source.clone(), role_sender, state: Mutex::new(state) }
    }

    pub fn watch_role(&self) -> RoleWatch {
        RoleWatch(self.role_sender.subscribe())
    }

    /// Moves the state out, after the task has stopped. This manager then has no lease to release.
    pub fn take_state(&self) -> LeaseState {
        std::mem::take(&mut self.state.lock())
    }

    pub async fn run(self: Arc<Self>) {
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY, RENEW_INTERVAL);
        loop {
            match self.renew_or_acquire_lease().await {
                Ok(role) => {
                    self.redis.write_health.record_success();
                    self.state.lock().last_success_at = Some(Instant::now());
                    self.set_role(role);
                    backoff.reset();
                    sleep_with_jitter(RENEW_INTERVAL).await;
                }
                Err(error) => {
                    // If Redis replied, it rejected a write.
                    if !self.redis.health.is_failing() {
                        self.redis.write_health.record_failure(error);
                    }
                    let last_success_at = self.state.lock().last_success_at;
                    if last_success_at.is_none_or(|time| time.elapsed() > REDIS_GRACE_PERIOD) {
                        self.set_role(Role::Solo);
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    /// Releases the lease if this node may hold it, so that another node need not wait for its TTL.
    pub async fn release_lease(&self) {
        let lease = self.state.lock().claimed_lease.take();
        if let Some(lease) = lease {
            let _ =
                tokio::time::timeout(RELEASE_TIMEOUT, self.redis.release_lock(&lease.lock)).await;
        }
    }

    /// Renews the lease if this node holds it, and otherwise tries to acquire it. A node that
    /// cannot reach the database does neither. Returns the node's new role.
    async fn renew_or_acquire_lease(&self) -> Result<Role> {
        let has_snapshot = self.redis.extend_snapshot_ttl().await?;
        let can_rank = !self.source.health.is_failing();
        let role = self.state.lock().role.clone();
        if let Role::Holder(lease) = role {
            if lease.has_resigned() {
                self.state.lock().cooldown_until = Some(Instant::now() + REACQUIRE_COOLDOWN);
            } else if can_rank && lease.renew(&self.redis).await? {
                if !has_snapshot {
                    lease.snapshot_missing.notify_one();
                }
                return Ok(Role::Holder(lease));
            }
        }
        // Redis may also still have the lease of a term that ended during an outage.
        self.release_lease().await;
        if can_rank { self.acquire_lease().await } else { Ok(Role::Follower) }
    }

    /// Tries to acquire the lease, unless the cooldown applies. Returns the node's new role.
    async fn acquire_lease(&self) -> Result<Role> {
        if self.state.lock().cooldown_until.is_some_and(|time| Instant::now() < time) {
            return Ok(if self.redis.has_lease_holder().await? {
                Role::Follower
            } else {
                Role::Solo
            });
        }
        let lease = Arc::new(Lease::new(&self.redis));
        self.state.lock().claimed_lease = Some(lease.clone());
        if self.redis.acquire_lock(&lease.lock).await? {
            return Ok(Role::Holder(lease));
        }
        self.state.lock().claimed_lease = None;
        Ok(Role::Follower)
    }

    fn set_role(&self, role: Role) {
        if std::mem::replace(&mut self.state.lock().role, role.clone()) != role {
            tracing::info!("this node's role is {}", role.name());
            self.role_sender.send_replace(role);
        }
    }
}
