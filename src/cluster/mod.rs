//! Coordination between nodes: the lease that decides each node's role, the events that reach every
//! node, and the tasks whose results the ranker shares with the others.

mod bloom_filter_sync;
mod change_forwarder;
mod event;
mod event_consumer;
mod event_publisher;
mod event_queue;
mod lease;
mod lease_manager;
mod role;

pub use self::bloom_filter_sync::BloomFilterSync;
pub use self::change_forwarder::{ChangeForwarder, FeedCheckpoint};
pub use self::event::{DeliveryScope, Event, MAX_IDS_PER_EVENT, MAX_PENDING_IDS};
pub use self::event_consumer::EventConsumer;
pub use self::event_publisher::EventPublisher;
pub use self::event_queue::EventQueue;
pub use self::lease_manager::{LeaseManager, LeaseState};
pub use self::role::{Role, RoleWatch};
