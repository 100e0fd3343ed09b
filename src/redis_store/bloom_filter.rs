//! The Bloom filter of article ids in Redis: one string key.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};

use super::store::{RETENTION_MILLIS, RedisStore};
use crate::ranking::Millis;
use crate::render::stored::{prepend_checksum, verify_checksum};

/// Allows for about 2 MB for each million articles.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct StoredBloomFilter {
    pub built_at: Millis,
    /// The number of hash functions.
    pub hash_count: u32,
    pub bits: Vec<u64>,
}

impl StoredBloomFilter {
    /// Encodes the filter as `built_at`, a checksum, `hash_count` and `bits`, all big-endian.
    /// `built_at` comes first, so that a node can poll for a new filter by reading eight bytes.
    pub fn encode(&self) -> Vec<u8> {
        let bits = self.bits.iter().flat_map(|word| word.to_be_bytes());
        let content: Vec<u8> = self.hash_count.to_be_bytes().into_iter().chain(bits).collect();
        [&self.built_at.to_be_bytes()[..], &prepend_checksum(&content)].concat()
    }

    pub fn decode(mut value: Bytes) -> Result<Self> {
        let built_at = value.try_get_i64()?;
        let mut content = verify_checksum(&value)?;
        let hash_count = content.try_get_u32()?;
        let bits = std::iter::from_fn(|| content.try_get_u64().ok()).collect();
        Ok(Self { built_at, hash_count, bits })
    }
}

impl RedisStore {
    pub async fn write_bloom_filter(&self, filter: &StoredBloomFilter) -> Result<()> {
        let mut command = redis::cmd("SET");
        command.arg(&self.keys.bloom_filter).arg(filter.encode()).arg("PX").arg(RETENTION_MILLIS);
        self.bulk_connection.query_with_timeout(TRANSFER_TIMEOUT, &command).await
    }

    /// Reads only the `built_at` of the stored filter. Returns `None` if there is no filter.
    pub async fn read_bloom_filter_time(&self) -> Result<Option<Millis>> {
        let mut command = redis::cmd("GETRANGE");
        command.arg(&self.keys.bloom_filter).arg(0).arg(7);
        let mut prefix: Bytes = self.control_connection.query(&command).await?;
        Ok(prefix.try_get_i64().ok())
    }

    pub async fn read_bloom_filter(&self) -> Result<StoredBloomFilter> {
        let key = &self.keys.bloom_filter;
        let mut command = redis::cmd("GET");
        let read = self.bulk_connection.query_with_timeout(TRANSFER_TIMEOUT, command.arg(key));
        StoredBloomFilter::decode(read.await?)
            .with_context(|| format!("foreign data under {key:?} in Redis"))
    }
}
