//! Estimates the most requested cards of the last minute, in fixed memory.
//!
//! Each id hashes to one slot, which counts the hits of one id at a time. Another id takes the
//! slot over only when the requests for other ids outnumber those hits, so a sweep over all ids
//! does not displace a hot one.

use parking_lot::Mutex;
use serde::Serialize;

use crate::ranking::{Millis, id};

const SLOT_COUNT: usize = 1 << 14;
/// The minute is a sliding window of this many time buckets.
const BUCKET_COUNT: usize = 6;
const BUCKET_MILLIS: Millis = 10_000;
const MAX_REPORTED_KEYS: usize = 20;

/// An element of `hot_keys` in `/status`.
#[derive(Serialize)]
pub struct HotKey {
    id: String,
    hits: u32,
}

pub struct HotKeyTracker(Box<[Mutex<Slot>]>);

#[derive(Default)]
struct Slot {
    id: String,
    /// The hits of `id` in each bucket, newest first.
    hit_counts: [u32; BUCKET_COUNT],
    /// The start of the newest bucket, in units of `BUCKET_MILLIS`.
    newest_bucket: Millis,
    /// The requests for other ids during the newest bucket.
    collision_count: u32,
}

impl Default for HotKeyTracker {
    fn default() -> Self {
        Self((0..SLOT_COUNT).map(|_| Mutex::default()).collect())
    }
}

impl HotKeyTracker {
    pub fn record_hit(&self, id: &str, now: Millis) {
        let mut slot = self.0[id::hash(id) as usize % SLOT_COUNT].lock();
        slot.advance_window(now);
        if slot.id != id {
            slot.collision_count += 1;
            if slot.collision_count <= slot.sum_hits() {
                return;
            }
            id.clone_into(&mut slot.id);
            (slot.hit_counts, slot.collision_count) = ([0; BUCKET_COUNT], 0);
        }
        slot.hit_counts[0] += 1;
    }

    /// Returns the ids with the most hits in the minute before `now`, in descending order.
    pub fn get_top_keys(&self, now: Millis) -> Vec<HotKey> {
        let keys = self.0.iter().filter_map(|slot| {
            let mut slot = slot.lock();
            slot.advance_window(now);
            let hits = slot.sum_hits();
            (hits > 0).then(|| HotKey { id: slot.id.clone(), hits })
        });
        let mut keys: Vec<_> = keys.collect();
        keys.sort_by(|a, b| b.hits.cmp(&a.hits).then_with(|| a.id.cmp(&b.id)));
        keys.truncate(MAX_REPORTED_KEYS);
        keys
    }
}

impl Slot {
    /// Makes the bucket of `now` the newest one, and discards the buckets that leave the window.
    fn advance_window(&mut self, now: Millis) {
        let bucket = now / BUCKET_MILLIS;
        let elapsed_buckets =
            (bucket - self.newest_bucket).clamp(0, BUCKET_COUNT as Millis) as usize;
        if elapsed_buckets > 0 {
            self.hit_counts.rotate_right(elapsed_buckets);
            self.hit_counts[..elapsed_buckets].fill(0);
            (self.newest_bucket, self.collision_count) = (bucket, 0);
        }
    }

    fn sum_hits(&self) -> u32 {
        self.hit_counts.iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hot_key_survives_a_sweep_and_expires_after_a_minute() {
        let tracker = HotKeyTracker::default();
        (0..50).for_each(|_| tracker.record_hit("hot", 0));
        (0..3 * SLOT_COUNT).for_each(|id| tracker.record_hit(&id.to_string(), 0));
        let top_key = &tracker.get_top_keys(59_999)[0];
        assert_eq!((&*top_key.id, top_key.hits), ("hot", 50));
        assert!(tracker.get_top_keys(60_000).is_empty());
    }
}
