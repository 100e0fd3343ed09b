//! A node's role in the cluster. A *term* is one uninterrupted period in one role.

use std::sync::Arc;

use tokio::sync::watch;

use super::lease::Lease;

#[derive(Clone, Default)]
pub enum Role {
    /// Holds the lease, and ranks for all nodes.
    Holder(Arc<Lease>),
    /// Gets its snapshot from Redis.
    Follower,
    /// Has no working Redis, and ranks for itself.
    Solo,
    /// Has not yet tried to acquire the lease. It behaves as a follower.
    #[default]
    Undecided,
}

impl Role {
    /// The name in `/status` and the metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Holder(_) => "holder",
            Self::Follower | Self::Undecided => "follower",
            Self::Solo => "solo",
        }
    }

    pub fn is_holder(&self) -> bool {
        matches!(self, Self::Holder(_))
    }

    /// Whether a node in this role scans and ranks.
    pub fn is_ranker(&self) -> bool {
        matches!(self, Self::Holder(_) | Self::Solo)
    }
}

/// Holders of different leases are unequal, so that work begun under one lease is never published
/// under the next.
impl PartialEq for Role {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Holder(lease), Self::Holder(other_lease)) => Arc::ptr_eq(lease, other_lease),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

/// A read-only view of this node's role.
#[derive(Clone)]
pub struct RoleWatch(pub(super) watch::Receiver<Role>);

impl RoleWatch {
    /// Creates a view of a role that never changes.
    pub fn fixed(role: Role) -> Self {
        Self(watch::channel(role).1)
    }

    pub fn current(&self) -> Role {
        self.0.borrow().clone()
    }

    /// Waits until the role differs from `role`.
    pub async fn wait_for_change(&self, role: &Role) {
        if self.0.clone().wait_for(|current| current != role).await.is_err() {
            std::future::pending().await
        }
    }
}
