//! Loads one card after a local miss: from Redis, or else from the database under a lock in Redis,
//! so that only one node of the cluster queries for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::bloom_filter::IdBloomFilter;
use super::entry::CacheEntry;
use super::local::{LoadPermit, LocalCardCache};
use crate::ranking::Millis;
use crate::ranking::id::Id;
use crate::redis_store::{CARD_TIMEOUT, Lock, RedisStore, StoredCard};
use crate::runtime::unix_time_millis;
use crate::source::{LOOKUP_TIMEOUT, LookupBatcher, LookupResult, Priority};
use crate::telemetry::Tier;

/// How long the absence of an article is cached.
const ABSENT_TTL: Millis = 5000;
const LOCK_TTL: Duration = LOOKUP_TIMEOUT.saturating_mul(2);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Includes the time to connect. It must exceed the command's own timeout, since only that one
/// discards a hung connection.
const REDIS_TIMEOUT: Duration = CARD_TIMEOUT.saturating_mul(2);

pub struct CardLoader {
    /// `cards.ttl`.
    pub ttl: Millis,
    pub local: Arc<LocalCardCache>,
    pub bloom_filter: Arc<IdBloomFilter>,
    pub batcher: Arc<LookupBatcher>,
    pub redis: Option<Arc<RedisStore>>,
}

enum LockOutcome {
    /// Redis had a fresh card, and the load is complete.
    CacheHit,
    /// This node must query the database. It may write the result to Redis only with the lock.
    MustLoad(Option<Lock>),
}

impl CardLoader {
    /// The age up to which an expired card is served while it reloads. Redis keeps it this long.
    pub(super) fn max_age_while_loading(&self) -> Millis {
        2 * self.ttl
    }

    /// Loads the card of `permit`. If that fails, it drops `permit` without a result.
    pub(super) async fn load_card(self: Arc<Self>, permit: LoadPermit) {
        let id = &permit.id;
        if !self.bloom_filter.may_contain(id) {
            return self.load_unknown_id(&permit).await;
        }
        let LockOutcome::MustLoad(lock) = self.acquire_load_lock(&permit).await else { return };
        let card = self.read_from_database(id, Priority::High).await;
        let cached_card =
            card.filter(|card| permit.complete_and_cache(card.clone().into(), Tier::Database));
        match (lock, cached_card) {
            (Some(lock), Some(card)) => {
                let ttl =
                    if card.json.is_empty() { ABSENT_TTL } else { self.max_age_while_loading() };
                self.call_redis(|redis| redis.write_card(id, &lock, &card, ttl)).await
            }
            (Some(lock), None) => self.call_redis(|redis| redis.release_lock(&lock)).await,
            (None, _) => None,
        };
    }

    /// Runs `command` on Redis. Returns `None` if there is no Redis, or it fails or times out.
    pub(super) async fn call_redis<'a, T, F>(
        &'a self,
        command: impl FnOnce(&'a RedisStore) -> F,
    ) -> Option<T>
    where
        F: Future<Output = anyhow::Result<T>>,
    {
        let redis = self.redis.as_ref().filter(|redis| !redis.health.is_failing())?;
        tokio::time::timeout(REDIS_TIMEOUT, command(redis)).await.ok()?.ok()
    }

    /// Loads an id that is not in the Bloom filter. It bypasses Redis and does not cache absence,
    /// so that a flood of nonexistent ids cannot fill either cache.
    async fn load_unknown_id(&self, permit: &LoadPermit) {
        let Some(card) = self.read_from_database(&permit.id, Priority::Low).await else { return };
        if card.json.is_empty() {
            permit.complete_and_evict(card.into(), Tier::Database);
        } else {
            self.bloom_filter.insert(&permit.id);
            permit.complete_and_cache(card.into(), Tier::Database);
        }
    }

    /// Polls until Redis has a fresh card or this node has the lock. It gives up if Redis fails,
    /// if the database's breaker is open, or after `LOOKUP_TIMEOUT`.
    async fn acquire_load_lock(&self, permit: &LoadPermit) -> LockOutcome {
        let Some(redis) = &self.redis else { return LockOutcome::MustLoad(None) };
        let deadline = Instant::now() + LOOKUP_TIMEOUT;
        loop {
            match self.serve_from_redis(permit).await {
                Some(true) => return LockOutcome::CacheHit,
                Some(false) if !self.batcher.breaker.is_open() && Instant::now() < deadline => {}
                _ => return LockOutcome::MustLoad(None),
            }
            let lock = redis.new_card_lock(&permit.id, LOCK_TTL);
            match self.call_redis(|redis| redis.acquire_lock(&lock)).await {
                // The lock's previous owner may have written the card since the read above.
                Some(true) if self.serve_from_redis(permit).await == Some(true) => {
                    self.call_redis(|redis| redis.release_lock(&lock)).await;
                    return LockOutcome::CacheHit;
                }
                Some(true) => return LockOutcome::MustLoad(Some(lock)),
                Some(false) => tokio::time::sleep(LOCK_POLL_INTERVAL).await,
                None => return LockOutcome::MustLoad(None),
            }
        }
    }

    /// Completes `permit` with the card in Redis, if it is usable. Returns whether the card was
    /// fresh, or `None` if Redis failed. A stale card is sent to the waiting requests too, but the
    /// caller must go on loading.
    async fn serve_from_redis(&self, permit: &LoadPermit) -> Option<bool> {
        let id = &permit.id;
        let card = self.call_redis(|redis| redis.read_card(id)).await?;
        let card = card.filter(|card| self.local.is_loaded_after_invalidation(id, card.loaded_at));
        let Some(entry) = card.map(CacheEntry::from) else { return Some(false) };
        let now = unix_time_millis();
        if entry.is_fresh(now) {
            permit.complete_and_cache(entry, Tier::Redis);
            return Some(true);
        }
        if entry.has_card_younger_than(self.max_age_while_loading(), now)
            && self.local.get_entry(id).is_none_or(|local| local.loaded_at < entry.loaded_at)
        {
            permit.complete_and_cache(entry, Tier::Stale);
        }
        Some(false)
    }

    /// Looks `id` up through the batcher. Returns `None` if the lookup fails.
    async fn read_from_database(&self, id: &Id, priority: Priority) -> Option<StoredCard> {
        // The TTL counts from the start of the load, however long that takes.
        let loaded_at = unix_time_millis();
        let (json, ttl) = match self.batcher.look_up_card(id.clone(), priority).await? {
            LookupResult::Found(card) => {
                let json = serde_json::to_vec(&card).ok()?.into_boxed_slice();
                // Jitter keeps cards that were loaded together from expiring together.
                (json.into(), self.ttl - fastrand::i64(0..=self.ttl / 5))
            }
            LookupResult::Absent { time_until_published } => {
                let ttl = ABSENT_TTL.min(self.ttl);
                (Bytes::new(), time_until_published.map_or(ttl, |time| time.min(ttl)))
            }
        };
        Some(StoredCard { loaded_at, fresh_until: loaded_at + ttl, json })
    }
}
