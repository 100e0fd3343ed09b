//! The task that reads the Redis stream into this node's [`EventQueue`].

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::event::{DeliveryScope, Event};
use super::event_queue::EventQueue;
use super::role::RoleWatch;
use crate::cards::LocalCardCache;
use crate::redis_store::{RedisStore, StreamCursor, StreamEntry, StreamReader};
use crate::resilience::Backoff;
use crate::snapshot::SnapshotCache;

const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(300);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub struct EventConsumer {
    pub fingerprint: String,
    pub redis: Arc<RedisStore>,
    pub roles: RoleWatch,
    pub queue: Arc<EventQueue>,
    pub snapshots: Arc<SnapshotCache>,
    pub local_cards: Option<Arc<LocalCardCache>>,
    /// The last entry that was handled. If it is `None`, reading starts at the end of the stream.
    pub cursor: Mutex<Option<StreamCursor>>,
}

impl EventConsumer {
    pub async fn run(self: Arc<Self>) {
        let reader = self.redis.new_stream_reader();
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY, MAX_RETRY_DELAY);
        let mut is_after_outage = false;
        let mut cursor = loop {
            match self.open_stream().await {
                Ok(cursor) => break cursor,
                Err(error) => self.wait_after_error(error, &mut backoff).await,
            }
            is_after_outage = true;
        };
        loop {
            let result = self.consume_entries(&reader, &mut cursor, is_after_outage).await;
            is_after_outage = result.is_err();
            match result {
                Ok(()) => backoff.reset(),
                Err(error) => self.wait_after_error(error, &mut backoff).await,
            }
        }
    }

    /// Queues the entries that are in the stream now and have not been read, for a node that is
    /// about to stop using this stream. If that fails, it queues a rescan. During an outage of
    /// Redis it does nothing, since lost events then wait for the next tick in any case.
    pub async fn drain_stream(&self) {
        let cursor = self.cursor.lock().clone();
        let Some(mut cursor) = cursor.filter(|_| !self.redis.health.is_failing()) else { return };
        let reader = self.redis.new_stream_reader();
        let drain = async {
            loop {
                let entries = reader.read_after(&cursor, false).await?;
                if entries.is_empty() {
                    return anyhow::Ok(());
                }
                self.dispatch_entries(entries, &mut cursor, false).await;
            }
        };
        if !matches!(tokio::time::timeout(DRAIN_TIMEOUT, drain).await, Ok(Ok(()))) {
            tracing::warn!("cannot read the last events in the previous Redis, so a scan follows");
            self.queue.push(Event::Rescan, DeliveryScope::ThisNode).await;
        }
    }

    /// Applies the time at which all cards were last invalidated, and requests a snapshot sync,
    /// since both may predate this task. Returns the position from which to read.
    async fn open_stream(&self) -> Result<StreamCursor> {
        let (end, cards_expired_at) = self.redis.read_stream_end().await?;
        if let Some(cards) = &self.local_cards {
            cards.invalidate_before(cards_expired_at);
        }
        self.snapshots.request_sync(None);
        Ok(self.cursor.lock().get_or_insert(end).clone())
    }

    /// Waits for one batch of entries, and dispatches it. `is_after_outage` says that the previous
    /// read failed, in which case it also requests a snapshot sync.
    async fn consume_entries(
        &self,
        reader: &StreamReader,
        cursor: &mut StreamCursor,
        is_after_outage: bool,
    ) -> Result<()> {
        let entries = reader.read_after(cursor, true).await?;
        if is_after_outage {
            self.snapshots.request_sync(None);
        }
        self.dispatch_entries(entries, cursor, is_after_outage).await;
        Ok(())
    }

    /// Dispatches each of `entries`, and advances both `cursor` and `self.cursor` past it.
    async fn dispatch_entries(
        &self,
        entries: Vec<StreamEntry>,
        cursor: &mut StreamCursor,
        is_after_outage: bool,
    ) {
        for entry in entries {
            self.dispatch_entry(&entry, is_after_outage).await;
            *cursor = entry.cursor;
            *self.cursor.lock() = Some(cursor.clone());
        }
    }

    /// Turns an announcement of a new version into a sync, and queues any other known event. A gap
    /// or a corrupt event also queues a rescan, since a change may have been lost. After an outage,
    /// an announced version may be old, so it is not passed to the sync.
    async fn dispatch_entry(&self, entry: &StreamEntry, is_after_outage: bool) {
        let event = Event::decode(&entry.payload);
        if entry.follows_gap || event.is_err() {
            let problem = if entry.follows_gap { "a gap" } else { "a corrupt event" };
            tracing::warn!("the event stream in Redis has {problem}, so a scan follows");
            self.queue.push(Event::Rescan, DeliveryScope::AllNodes).await;
        }
        match event {
            Ok(Some(Event::Published { fingerprint, version })) => {
                if fingerprint == self.fingerprint && !self.roles.current().is_holder() {
                    self.snapshots.request_sync((!is_after_outage).then_some(version));
                }
            }
            Ok(Some(event)) => self.queue.push(event, DeliveryScope::AllNodes).await,
            Ok(None) | Err(_) => {}
        }
    }

    async fn wait_after_error(&self, error: anyhow::Error, backoff: &mut Backoff) {
        let message = format!("cannot read the event stream in Redis: {error:#}");
        self.redis.health.warn_if_healthy(message);
        backoff.wait().await;
    }
}
