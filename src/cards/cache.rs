//! [`CardCache`]: serves a card from the local cache, and starts or joins a load on a miss.

use std::sync::Arc;

use tokio_util::task::TaskTracker;

use super::entry::ServedEntry;
use super::loader::CardLoader;
use super::local::{LoadReceiver, LocalCardCache};
use crate::ranking::id::Id;
use crate::ranking::{HOUR, Millis};
use crate::runtime::unix_time_millis;
use crate::source::{LOOKUP_TIMEOUT, Source};
use crate::telemetry::Tier;

/// The age up to which a card is served when loading a new one fails.
const MAX_STALE_AGE: Millis = 24 * HOUR;

pub struct CardCache {
    pub loader: Arc<CardLoader>,
    source: Arc<Source>,
    load_tasks: TaskTracker,
}

impl CardCache {
    pub fn new(loader: CardLoader, source: &Arc<Source>) -> Self {
        Self { loader: Arc::new(loader), source: source.clone(), load_tasks: TaskTracker::new() }
    }

    pub fn local_cache(&self) -> &Arc<LocalCardCache> {
        &self.loader.local
    }

    /// Returns the cached entry of `id` if it is fresh, or recent enough to serve while it reloads.
    /// Otherwise waits for a load, and falls back to a stale card. Returns `None` if there is no
    /// way to tell whether the article exists.
    pub async fn get_card(&self, id: &str) -> Option<ServedEntry> {
        let now = unix_time_millis();
        let (entry, tier) = match self.local_cache().get_entry(id) {
            Some(entry) if entry.is_fresh(now) => (entry, Tier::Local),
            Some(entry)
                if entry.has_card_younger_than(self.loader.max_age_while_loading(), now) =>
            {
                drop(self.subscribe_to_load(id));
                (entry, Tier::Stale)
            }
            _ if !self.source.is_id_in_range(id) => (Arc::default(), Tier::Local),
            // Boxed, so that the future of a cache hit does not include the state of a miss.
            _ => Box::pin(self.wait_for_load(id)).await.or_else(|| self.get_stale_card(id, now))?,
        };
        if entry.card.is_some() {
            self.local_cache().hot_keys.record_hit(id, now);
        }
        Some((entry, tier))
    }

    /// Deletes the cards of `ids` from Redis and then from the local cache. In the opposite order,
    /// a concurrent request could refill the local cache from Redis.
    pub async fn invalidate_cards(&self, ids: &[Id]) {
        self.loader.call_redis(|redis| redis.delete_cards(ids)).await;
        self.local_cache().invalidate_cards(ids);
    }

    /// Waits for the in-flight loads, which need the batcher's task to be running.
    pub async fn drain_loads(&self) {
        self.load_tasks.close();
        let _ = tokio::time::timeout(2 * LOOKUP_TIMEOUT, self.load_tasks.wait()).await;
    }

    fn get_stale_card(&self, id: &str, now: Millis) -> Option<ServedEntry> {
        let entry = self.local_cache().get_entry(id)?;
        entry.has_card_younger_than(MAX_STALE_AGE, now).then_some((entry, Tier::Stale))
    }

    /// Waits for a load of `id` whose result is no older than this call. Returns `None` if it
    /// fails.
    async fn wait_for_load(&self, id: &str) -> Option<ServedEntry> {
        let load =
            async || self.subscribe_to_load(id).wait_for(Option::is_some).await.ok()?.clone();
        let first_result = load().await?;
        // A second load starts after this request did, so its result is used even if it too is
        // invalidated. Retrying further would starve an article that changes constantly.
        Some(if first_result.is_invalidated { load().await? } else { first_result }.served)
    }

    /// Subscribes to the in-flight load of `id`, and starts one if there is none. The load is a
    /// separate task, so that a client that disconnects does not cancel it for the others.
    fn subscribe_to_load(&self, id: &str) -> LoadReceiver {
        let (receiver, permit) = self.local_cache().join_or_start_load(id);
        if let Some(permit) = permit {
            self.load_tasks.spawn(self.loader.clone().load_card(permit));
        }
        receiver
    }
}
