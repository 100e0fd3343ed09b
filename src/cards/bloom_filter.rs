//! The Bloom filter of all article ids.
//!
//! It only sets the priority of a lookup. It never causes a 404, since an article may be newer
//! than the filter.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use fastbloom::AtomicBloomFilter;

use crate::ranking::{Millis, id};
use crate::redis_store::StoredBloomFilter;

const FALSE_POSITIVE_RATE: f64 = 0.002;
/// The builder requires a seed, but it has no effect, since only precomputed hashes are inserted.
const SEED: u128 = 0;

#[derive(Default)]
pub struct IdBloomFilter {
    /// The time at which the filter was built, and the filter. `None` until there is one.
    current: ArcSwapOption<(Millis, AtomicBloomFilter)>,
    has_built_locally: AtomicBool,
}

impl IdBloomFilter {
    /// Returns `false` if `id` is certainly not in the filter. With no filter, returns `true`.
    pub fn may_contain(&self, id: &str) -> bool {
        self.current.load().as_deref().is_none_or(|(_, filter)| filter.contains_hash(id::hash(id)))
    }

    pub fn insert(&self, id: &str) {
        if let Some((_, filter)) = self.current.load().as_deref() {
            filter.insert_hash(id::hash(id));
        }
    }

    pub fn built_at(&self) -> Option<Millis> {
        self.current.load().as_deref().map(|(built_at, _)| *built_at)
    }

    /// Whether [`Self::rebuild`] has ever been called, as opposed to [`Self::replace_with_stored`].
    pub fn has_built_locally(&self) -> bool {
        self.has_built_locally.load(Relaxed)
    }

    /// Replaces the filter with one that holds `id_hashes`.
    pub fn rebuild(&self, id_hashes: &[u64], built_at: Millis) {
        // The spare capacity is for articles that are inserted before the next rebuild.
        let capacity = id_hashes.len() + id_hashes.len() / 10 + 1000;
        let filter = AtomicBloomFilter::with_false_pos(FALSE_POSITIVE_RATE)
            .seed(&SEED)
            .expected_items(capacity);
        for hash in id_hashes {
            filter.insert_hash(*hash);
        }
        self.current.store(Some((built_at, filter).into()));
        self.has_built_locally.store(true, Relaxed);
    }

    pub fn to_stored(&self) -> Option<StoredBloomFilter> {
        let (built_at, filter) = &*self.current.load_full()?;
        Some(StoredBloomFilter {
            built_at: *built_at,
            hash_count: filter.num_hashes(),
            bits: filter.iter().collect(),
        })
    }

    pub fn replace_with_stored(&self, stored: StoredBloomFilter) {
        let filter = AtomicBloomFilter::from_vec(stored.bits).seed(&SEED).hashes(stored.hash_count);
        self.current.store(Some((stored.built_at, filter).into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &[u8] = include_bytes!("../../tests/fixtures/stored/v1.bloom-filter");
    const FIXTURE_IDS: [&str; 3] = ["1", "2", "3"];

    #[test]
    fn format_1_filter_contains_its_ids_and_no_others() {
        let filter = IdBloomFilter::default();
        filter.replace_with_stored(StoredBloomFilter::decode(FIXTURE.into()).unwrap());
        let ids = (0..100).map(|id| id.to_string()).filter(|id| filter.may_contain(id));
        assert_eq!(ids.collect::<Vec<_>>(), FIXTURE_IDS);
    }

    #[test]
    fn rebuilt_filter_encodes_as_format_1() {
        let built_at = StoredBloomFilter::decode(FIXTURE.into()).unwrap().built_at;
        let filter = IdBloomFilter::default();
        filter.rebuild(&FIXTURE_IDS.map(id::hash), built_at);
        assert_eq!(filter.to_stored().unwrap().encode(), FIXTURE);
    }
}
