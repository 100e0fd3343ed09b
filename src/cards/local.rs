//! The in-process card cache, with its in-flight loads and its record of invalidations.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use foldhash::HashMap;
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio::sync::watch;

use super::entry::{CacheEntry, ServedEntry};
use super::hot_keys::HotKeyTracker;
use crate::ranking::Millis;
use crate::ranking::id::{self, Id};
use crate::runtime::unix_time_millis;
use crate::telemetry::Tier;

/// The size of an entry apart from its id and JSON: the struct, the `ETag` and the cache's tables.
const ENTRY_OVERHEAD_BYTES: usize = 360;
const TYPICAL_ENTRY_BYTES: u64 = 800;
const INVALIDATION_SLOT_COUNT: usize = 1 << 18;

/// Weighs an entry by its size in bytes.
#[derive(Clone)]
struct ByteWeighter;

impl Weighter<Id, Arc<CacheEntry>> for ByteWeighter {
    fn weight(&self, id: &Id, entry: &Arc<CacheEntry>) -> u64 {
        let json_length = entry.card.as_ref().map_or(0, |(json, _)| json.len());
        (ENTRY_OVERHEAD_BYTES + id.len() + json_length) as u64
    }
}

/// It outlives a reload that changes neither the fingerprint nor `[cards]`.
pub struct LocalCardCache {
    pub hot_keys: HotKeyTracker,
    entries: Cache<Id, Arc<CacheEntry>, ByteWeighter>,
    /// Entries of an earlier generation count as misses, so invalidating all takes constant time.
    generation: AtomicU64,
    /// Its mutex also serializes inserting an entry with invalidating it.
    in_flight_loads: Mutex<HashMap<Id, LoadReceiver>>,
    /// The time of the last invalidation, by the hash of the id. A collision only causes a load.
    invalidated_at: Box<[AtomicI64]>,
    all_invalidated_at: AtomicI64,
}

/// Receives the result of an in-flight load. If the load fails, the sender is dropped without a
/// value.
pub type LoadReceiver = watch::Receiver<Option<LoadResult>>;

#[derive(Clone)]
pub struct LoadResult {
    pub served: ServedEntry,
    /// The id was invalidated during the load, so the result may predate the change.
    pub is_invalidated: bool,
}

/// The exclusive right to load one id in this process. Dropping it ends the load.
pub struct LoadPermit {
    pub id: Id,
    cache: Arc<LocalCardCache>,
    sender: watch::Sender<Option<LoadResult>>,
}

impl LocalCardCache {
    pub fn new(capacity_bytes: u64) -> Self {
        let expected_entry_count = (capacity_bytes / TYPICAL_ENTRY_BYTES).min(10_000_000) as usize;
        Self {
            hot_keys: HotKeyTracker::default(),
            entries: Cache::with_weighter(expected_entry_count, capacity_bytes, ByteWeighter),
            generation: AtomicU64::new(0),
            in_flight_loads: Mutex::default(),
            invalidated_at: (0..INVALIDATION_SLOT_COUNT).map(|_| AtomicI64::new(0)).collect(),
            all_invalidated_at: AtomicI64::new(0),
        }
    }

    pub fn size_bytes(&self) -> u64 {
        self.entries.weight()
    }

    /// Invalidates every entry, every in-flight load, and every card that is in Redis now.
    pub fn invalidate_all(&self) {
        let mut in_flight_loads = self.in_flight_loads.lock();
        in_flight_loads.clear();
        self.generation.fetch_add(1, Relaxed);
        self.invalidate_before(unix_time_millis());
    }

    /// Makes this node ignore the cards in Redis that were loaded at or before `time`.
    pub fn invalidate_before(&self, time: Millis) {
        self.all_invalidated_at.fetch_max(time.min(unix_time_millis()), Relaxed);
    }

    /// Returns the entry of `id`, fresh or not, unless it was invalidated.
    pub(super) fn get_entry(&self, id: &str) -> Option<Arc<CacheEntry>> {
        self.entries.get(id).filter(|entry| entry.generation == self.generation.load(Relaxed))
    }

    /// Removes the entries of `ids`, and keeps their in-flight loads from being cached.
    pub(super) fn invalidate_cards(&self, ids: &[Id]) {
        let mut in_flight_loads = self.in_flight_loads.lock();
        let now = unix_time_millis();
        for id in ids {
            in_flight_loads.remove(id);
            self.entries.remove(id);
            self.get_invalidation_slot(id).store(now, Relaxed);
        }
    }

    /// Whether `loaded_at` is after the last invalidation of `id` on this node. Redis can still
    /// hold an invalidated card, if its deletion failed or a failover undid it.
    pub(super) fn is_loaded_after_invalidation(&self, id: &str, loaded_at: Millis) -> bool {
        let invalidated_at = self.get_invalidation_slot(id).load(Relaxed);
        loaded_at > invalidated_at.max(self.all_invalidated_at.load(Relaxed))
    }

    /// Returns a receiver for the in-flight load of `id`. If there was no such load, the caller
    /// also gets the permit, and must perform the load.
    pub(super) fn join_or_start_load(
        self: &Arc<Self>,
        id: &str,
    ) -> (LoadReceiver, Option<LoadPermit>) {
        let mut in_flight_loads = self.in_flight_loads.lock();
        if let Some(receiver) = in_flight_loads.get(id) {
            return (receiver.clone(), None);
        }
        let (sender, receiver) = watch::channel(None);
        let id = Id::from(id);
        in_flight_loads.insert(id.clone(), receiver.clone());
        (receiver, Some(LoadPermit { id, cache: self.clone(), sender }))
    }

    fn get_invalidation_slot(&self, id: &str) -> &AtomicI64 {
        &self.invalidated_at[id::hash(id) as usize % INVALIDATION_SLOT_COUNT]
    }
}

impl LoadPermit {
    /// Sends `entry` to the waiting requests, and caches it. Returns `false`, and caches nothing,
    /// if the id was invalidated during the load.
    pub fn complete_and_cache(&self, entry: CacheEntry, tier: Tier) -> bool {
        self.complete_load(entry, tier, true)
    }

    /// Sends `entry` to the waiting requests, and removes any cached entry of the id.
    pub fn complete_and_evict(&self, entry: CacheEntry, tier: Tier) {
        self.complete_load(entry, tier, false);
    }

    fn complete_load(&self, entry: CacheEntry, tier: Tier, should_cache: bool) -> bool {
        let in_flight_loads = self.cache.in_flight_loads.lock();
        let is_valid = self.is_registered(&in_flight_loads);
        let entry =
            Arc::new(CacheEntry { generation: self.cache.generation.load(Relaxed), ..entry });
        match (is_valid, should_cache) {
            (true, true) => self.cache.entries.insert(self.id.clone(), entry.clone()),
            (true, false) => drop(self.cache.entries.remove(&self.id)),
            (false, _) => {}
        }
        self.sender
            .send_replace(Some(LoadResult { served: (entry, tier), is_invalidated: !is_valid }));
        is_valid
    }

    /// Whether this is still the in-flight load of its id. An invalidation unregisters it.
    fn is_registered(&self, in_flight_loads: &HashMap<Id, LoadReceiver>) -> bool {
        let receiver = in_flight_loads.get(&self.id);
        receiver.is_some_and(|receiver| receiver.same_channel(&self.sender.subscribe()))
    }
}

impl Drop for LoadPermit {
    fn drop(&mut self) {
        let mut in_flight_loads = self.cache.in_flight_loads.lock();
        if self.is_registered(&in_flight_loads) {
            in_flight_loads.remove(&self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn load_that_was_invalidated_is_flagged_and_not_cached() {
        let cache = Arc::new(LocalCardCache::new(1_000_000));
        let (receiver, old_permit) = cache.join_or_start_load("1");
        assert!(cache.join_or_start_load("1").1.is_none());
        cache.invalidate_cards(&["1".into()]);
        let new_permit = cache.join_or_start_load("1").1.unwrap();

        assert!(!old_permit.unwrap().complete_and_cache(CacheEntry::default(), Tier::Database));
        assert!(receiver.borrow().as_ref().unwrap().is_invalidated);
        assert!(cache.get_entry("1").is_none());
        assert!(new_permit.complete_and_cache(CacheEntry::default(), Tier::Database));
        assert!(cache.get_entry("1").is_some());
    }
}
