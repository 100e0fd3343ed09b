//! [`Handover`]: all the state that one config generation passes to the next.

use std::sync::{Arc, Weak};

use crate::cards::{IdBloomFilter, LocalCardCache};
use crate::cluster::{EventQueue, FeedCheckpoint, LeaseState};
use crate::config::Config;
use crate::ranker::{CommandQueue, RankerHandover, Ticker};
use crate::redis_store::StreamCursor;
use crate::render::Snapshot;
use crate::snapshot::{Freshness, SnapshotCache, SnapshotWriter};

/// The initial state of a service. Every service starts from one, in one of three ways:
///
/// - At startup, it is empty apart from the snapshot on disk.
/// - In a reload that keeps the fingerprint, the old service stops its tasks and moves its state
///   here. The new one continues where it left off, so it needs no scan.
/// - In a reload that changes the fingerprint, the old service keeps running until the new one has
///   lists. So it passes on only its events, its position in the stream and its version.
pub struct Handover {
    pub snapshot_writer: Arc<SnapshotWriter>,
    pub snapshot: Option<(Arc<Snapshot>, Freshness)>,
    /// The cache that serves requests until the new service replaces it.
    pub previous_snapshots: Weak<SnapshotCache>,
    /// The events that have yet to be applied, and the pending rechecks.
    pub event_queue: Arc<EventQueue>,
    pub stream_cursor: Option<StreamCursor>,
    /// `None` if the new config has no `[cards]`.
    pub local_cards: Option<Arc<LocalCardCache>>,
    pub bloom_filter: Arc<IdBloomFilter>,
    pub lease: LeaseState,
    pub feed_checkpoint: FeedCheckpoint,
    pub ticker: Arc<Ticker>,
    pub commands: Arc<CommandQueue>,
    /// The ranking state, the scan schedule and any running scan.
    pub ranker: RankerHandover,
}

impl Handover {
    /// Creates a handover for `config` that carries no state, apart from the two given handles.
    pub fn new(config: &Config, snapshot_writer: Arc<SnapshotWriter>, ticker: Arc<Ticker>) -> Self {
        Self {
            snapshot_writer,
            snapshot: None,
            previous_snapshots: Weak::new(),
            event_queue: Arc::default(),
            stream_cursor: None,
            local_cards: config
                .cards
                .map(|cards| Arc::new(LocalCardCache::new(cards.memory_bytes))),
            bloom_filter: Arc::default(),
            lease: LeaseState::default(),
            feed_checkpoint: FeedCheckpoint::default(),
            ticker,
            commands: Arc::default(),
            ranker: RankerHandover::default(),
        }
    }
}
