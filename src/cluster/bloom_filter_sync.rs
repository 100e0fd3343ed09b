//! The task that maintains the Bloom filter of ids. A ranker rebuilds it every hour, the holder
//! writes it to Redis, and the other nodes read it from there.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::role::RoleWatch;
use crate::cards::IdBloomFilter;
use crate::ranking::{HOUR, Millis};
use crate::redis_store::RedisStore;
use crate::resilience::{Backoff, sleep_with_jitter};
use crate::runtime::{run_at_low_priority, unix_time_millis};
use crate::snapshot::SnapshotCache;
use crate::source::{Source, SourceError};
use crate::telemetry::ErrorLog;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_FILTER_AGE: Millis = HOUR;
/// These are long, because each attempt reads every id in the owner's database.
const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(30);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

pub struct BloomFilterSync {
    pub filter: Arc<IdBloomFilter>,
    pub source: Arc<Source>,
    pub redis: Option<Arc<RedisStore>>,
    pub roles: RoleWatch,
    pub snapshots: Arc<SnapshotCache>,
    pub error_log: Arc<ErrorLog>,
}

impl BloomFilterSync {
    pub async fn run(self: Arc<Self>) {
        // The first scan has priority over reading the ids.
        self.snapshots.wait_for_version(0).await;
        let _ = self.source.preload_schema().await;
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY, MAX_RETRY_DELAY);
        let mut next_attempt_at = Instant::now();
        loop {
            if self.should_rebuild() && Instant::now() >= next_attempt_at {
                match run_at_low_priority(self.clone().rebuild_filter()).await {
                    Ok(()) => backoff.reset(),
                    Err(error) => {
                        self.error_log
                            .warn(format!("cannot read the ids for the Bloom filter: {error}"));
                        next_attempt_at = Instant::now() + backoff.next_delay();
                    }
                }
            }
            if let Some(redis) = &self.redis
                && let Err(error) = self.sync_with_redis(redis).await
            {
                redis.health.warn_if_healthy(format!("cannot sync the Bloom filter: {error:#}"));
            }
            sleep_with_jitter(POLL_INTERVAL).await;
        }
    }

    /// Whether this node is a ranker that can reach the database, and either its filter is missing
    /// or expired, or it is the holder and has never built one.
    fn should_rebuild(&self) -> bool {
        let role = self.roles.current();
        let age = self.filter.built_at().map(|built_at| unix_time_millis() - built_at);
        let is_expired = age.is_none_or(|age| !(0..MAX_FILTER_AGE).contains(&age));
        let is_new_holder = role.is_holder() && !self.filter.has_built_locally();
        (is_expired || is_new_holder) && role.is_ranker() && !self.source.health.is_failing()
    }

    async fn rebuild_filter(self: Arc<Self>) -> Result<(), SourceError> {
        let started_at = unix_time_millis();
        self.filter.rebuild(&self.source.read_id_hashes().await?, started_at);
        Ok(())
    }

    /// As the holder, writes the local filter unless Redis has it. Otherwise reads a newer one.
    async fn sync_with_redis(&self, redis: &RedisStore) -> Result<()> {
        let (stored_time, local_time) =
            (redis.read_bloom_filter_time().await, self.filter.built_at());
        if self.roles.current().is_holder() {
            // Also after a failed read, since the write replaces a key of the wrong type.
            if stored_time.ok().flatten() != local_time
                && let Some(filter) = self.filter.to_stored()
            {
                redis.write_bloom_filter(&filter).await?;
            }
        } else if stored_time? > local_time {
            self.filter.replace_with_stored(redis.read_bloom_filter().await?);
        }
        Ok(())
    }
}
