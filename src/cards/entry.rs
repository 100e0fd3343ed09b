//! An entry of the local card cache.

use std::sync::Arc;

use axum::http::HeaderValue;
use bytes::Bytes;

use crate::ranking::Millis;
use crate::redis_store::StoredCard;
use crate::render::Body;
use crate::telemetry::Tier;

/// A card, or the fact that the article does not exist.
#[derive(Default)]
pub struct CacheEntry {
    /// The card's JSON and its `ETag`, or `None` if the article does not exist.
    pub card: Option<(Bytes, HeaderValue)>,
    /// When the load of this entry began.
    pub(super) loaded_at: Millis,
    pub(super) fresh_until: Millis,
    /// The cache's generation at the time of insertion.
    pub(super) generation: u64,
}

/// An entry, and the tier that it came from.
pub type ServedEntry = (Arc<CacheEntry>, Tier);

impl From<StoredCard> for CacheEntry {
    fn from(StoredCard { loaded_at, fresh_until, json }: StoredCard) -> Self {
        let etag = (!json.is_empty()).then(|| Body::compute_etag(&json));
        Self { card: etag.map(|etag| (json, etag)), loaded_at, fresh_until, generation: 0 }
    }
}

impl CacheEntry {
    pub(super) fn is_fresh(&self, now: Millis) -> bool {
        now < self.fresh_until
    }

    /// Whether this holds a card that was loaded less than `max_age` before `now`.
    pub(super) fn has_card_younger_than(&self, max_age: Millis, now: Millis) -> bool {
        self.card.is_some() && now - self.loaded_at < max_age
    }
}
