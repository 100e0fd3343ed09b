//! Sends an event to every node through Redis, or else to this node alone.

use std::sync::Arc;

use super::event::{DeliveryScope, Event};
use super::event_queue::EventQueue;
use crate::redis_store::RedisStore;
use crate::runtime::unix_time_millis;

#[derive(Clone)]
pub struct EventPublisher {
    pub redis: Option<Arc<RedisStore>>,
    pub queue: Arc<EventQueue>,
}

impl EventPublisher {
    /// Appends `event` to the Redis stream, from which this node reads it too. If that is not
    /// possible, pushes it to this node's queue.
    pub async fn publish(&self, event: Event) -> DeliveryScope {
        if let Some(redis) = self.redis.as_ref().filter(|redis| !redis.breaker.is_open()) {
            let cards_expired_at = event.invalidates_all_cards().then(unix_time_millis);
            if redis.append_event(&event.encode(), cards_expired_at).await.is_ok() {
                return DeliveryScope::AllNodes;
            }
        }
        self.queue.push(event, DeliveryScope::ThisNode).await;
        DeliveryScope::ThisNode
    }
}
