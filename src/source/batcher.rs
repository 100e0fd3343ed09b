//! Batches card lookups into a bounded rate of statements, so that no volume of requests can
//! overload the database.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::database::{MAX_IDS_PER_STATEMENT, Source};
use super::error::SourceError;
use super::pool::Pool;
use crate::config::Database;
use crate::ranking::Millis;
use crate::ranking::card::Card;
use crate::ranking::id::Id;
use crate::resilience::{CircuitBreaker, with_timeout};
use crate::runtime::run_on_pooled_thread;
use crate::telemetry::{ErrorLog, HealthStatus, Metrics};

/// The time that a card lookup may take, including its time in the queue.
pub const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
/// Allows at most 46 statements a second.
const MIN_BATCH_INTERVAL: Duration = Duration::from_millis(22);
const MAX_CONCURRENT_BATCHES: usize = 4;
const OPERATION_NAME: &str = "a card lookup";

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// For ids that probably exist.
    High,
    /// For ids that are not in the Bloom filter. They use only the spare capacity of a batch.
    Low,
}

impl Priority {
    fn queue_capacity(self) -> usize {
        match self {
            Self::High => 10_000,
            Self::Low => 1000,
        }
    }
}

#[derive(Clone)]
pub enum LookupResult {
    Found(Arc<Card>),
    Absent {
        /// For an article that is dated in the future, the time until that date.
        time_until_published: Option<Millis>,
    },
}

type LookupRequest = (Id, oneshot::Sender<LookupResult>);

pub struct LookupBatcher {
    /// While this is open, lookups fail at once, apart from one probe a second.
    pub breaker: CircuitBreaker,
    health: HealthStatus,
    error_log: Arc<ErrorLog>,
    source: Arc<Source>,
    pool: Pool,
    /// Indexed by [`Priority`].
    queues: Mutex<[VecDeque<LookupRequest>; 2]>,
    request_queued: Notify,
}

impl LookupBatcher {
    pub fn new(
        source: &Arc<Source>,
        database: &Database,
        metrics: &Arc<Metrics>,
        error_log: &Arc<ErrorLog>,
    ) -> Self {
        Self {
            breaker: CircuitBreaker::default(),
            health: HealthStatus::new(format_args!("Loading cards from {database}"), error_log),
            error_log: error_log.clone(),
            source: source.clone(),
            pool: Pool::new(database, OPERATION_NAME, LOOKUP_TIMEOUT, metrics),
            queues: Mutex::default(),
            request_queued: Notify::new(),
        }
    }

    /// Queues a lookup of `id`, and waits for its result. Returns `None` if the breaker is open,
    /// the queue is full, or the lookup fails or times out.
    pub async fn look_up_card(&self, id: Id, priority: Priority) -> Option<LookupResult> {
        let (sender, receiver) = oneshot::channel();
        {
            let queue = &mut self.queues.lock()[priority as usize];
            if queue.len() >= priority.queue_capacity() || !self.breaker.allow_request() {
                return None;
            }
            queue.push_back((id, sender));
        }
        self.request_queued.notify_one();
        timeout(LOOKUP_TIMEOUT, receiver).await.ok()?.ok()
    }

    /// The task that sends the queued lookups to the database.
    pub async fn run(self: Arc<Self>) {
        let mut running_batches = JoinSet::new();
        loop {
            while running_batches.try_join_next().is_some() {}
            if running_batches.len() == MAX_CONCURRENT_BATCHES {
                running_batches.join_next().await;
            }
            let batch = self.take_batch();
            if batch.is_empty() {
                self.request_queued.notified().await;
            } else {
                running_batches.spawn(run_on_pooled_thread(self.clone().execute_batch(batch)));
                sleep(MIN_BATCH_INTERVAL).await;
            }
        }
    }

    pub async fn close_idle_connections(&self) {
        self.pool.close_idle_connections().await;
    }

    /// Dequeues requests for one statement, in priority order, and discards those that timed out.
    fn take_batch(&self) -> Vec<LookupRequest> {
        let mut queues = self.queues.lock();
        let requests = std::iter::from_fn(|| queues.iter_mut().find_map(VecDeque::pop_front));
        requests.filter(|(_, sender)| !sender.is_closed()).take(MAX_IDS_PER_STATEMENT).collect()
    }

    /// Looks up the ids of `batch`, and sends each result. On failure it drops the senders.
    async fn execute_batch(self: Arc<Self>, batch: Vec<LookupRequest>) {
        let ids: Vec<Id> = batch.iter().map(|(id, _)| id.clone()).collect();
        let lookup = self.source.look_up_with_pool(&self.pool, &ids);
        let result = with_timeout(OPERATION_NAME, LOOKUP_TIMEOUT, lookup).await;
        let articles = match result.map_err(SourceError::from).flatten() {
            Ok(articles) => articles,
            Err(error @ (SourceError::InvalidQuery(_) | SourceError::QueryFailed(_))) => {
                // The server responded, so this does not count towards opening the breaker.
                return self.error_log.warn(format!("loading cards failed: {error}"));
            }
            Err(error) => {
                self.breaker.record_failure();
                return self.health.record_failure(error);
            }
        };
        self.breaker.record_success();
        self.health.record_success();
        let now = self.source.now();
        for (id, sender) in batch {
            let card = articles[&id].card.clone();
            let time_until_published =
                card.as_ref().map(|card| card.published_at.timestamp_millis() - now);
            let _ = sender.send(match card {
                Some(card) if time_until_published <= Some(0) => LookupResult::Found(card),
                _ => LookupResult::Absent { time_until_published },
            });
        }
    }
}
