//! Cards in Redis: one string key for each article.

use anyhow::Result;
use bytes::{Buf, Bytes};

use super::lock::Lock;
use super::store::RedisStore;
use crate::ranking::Millis;
use crate::ranking::id::Id;
use crate::render::stored::{prepend_checksum, verify_checksum};

/// Arguments: the lock's token, the record and its TTL. Deleting a card also deletes its lock, so
/// a load that began before the deletion fails the ownership check and stores nothing.
const WRITE_SCRIPT: &str = r"
redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
return redis.call('DEL', KEYS[1])";

/// The result of one load of a card. Its times are from the loading node's wall clock.
#[derive(Clone)]
pub struct StoredCard {
    /// When the load began.
    pub loaded_at: Millis,
    pub fresh_until: Millis,
    /// Empty if the article does not exist.
    pub json: Bytes,
}

impl StoredCard {
    /// Encodes the card as a checksum, both times as big-endian integers, and the JSON.
    fn encode(&self) -> Vec<u8> {
        let parts =
            [&self.loaded_at.to_be_bytes()[..], &self.fresh_until.to_be_bytes(), &self.json];
        prepend_checksum(&parts.concat())
    }

    fn decode(record: &Bytes) -> Result<Self> {
        let mut content = verify_checksum(record)?;
        let (loaded_at, fresh_until) = (content.try_get_i64()?, content.try_get_i64()?);
        // Without the copy, a cached card would keep the buffer of the whole reply alive.
        Ok(Self { loaded_at, fresh_until, json: Bytes::copy_from_slice(&content) })
    }
}

impl RedisStore {
    /// Reads the card of the article `id`. A value that is not a valid card counts as a miss.
    pub async fn read_card(&self, id: &str) -> Result<Option<StoredCard>> {
        let mut command = redis::cmd("MGET");
        // Unlike GET, MGET returns nil for a key of another type.
        command.arg(self.keys.format_card_key(id));
        let (record,): (Option<Bytes>,) = self.card_connection.query(&command).await?;
        let card = record.as_ref().map(StoredCard::decode).transpose();
        Ok(card.unwrap_or_else(|_| {
            self.error_log.warn("ignored foreign data under a card's key in Redis".into());
            None
        }))
    }

    /// Writes `card` and releases `lock`. Returns `false`, and writes nothing, if `lock` was lost.
    pub async fn write_card(
        &self,
        id: &str,
        lock: &Lock,
        card: &StoredCard,
        ttl: Millis,
    ) -> Result<bool> {
        let key = self.keys.format_card_key(id);
        let mut command = lock.build_fenced_command(WRITE_SCRIPT, Some(&key));
        self.card_connection.query(command.arg(card.encode()).arg(ttl.max(1))).await
    }

    /// Deletes the cards of `ids`, and the locks of their loads in flight.
    pub async fn delete_cards(&self, ids: &[Id]) -> Result<()> {
        let format_keys =
            |id: &Id| [self.keys.format_card_lock_key(id), self.keys.format_card_key(id)];
        let keys: Vec<_> = ids.iter().flat_map(format_keys).collect();
        self.card_connection.query(redis::cmd("DEL").arg(keys)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_card_round_trips() {
        let record = Bytes::from_static(include_bytes!("../../tests/fixtures/stored/v1.card"));
        let card = StoredCard::decode(&record).unwrap();
        assert_eq!((card.loaded_at, card.fresh_until), (0x01a2_f51e_b598, 0x01a2_f54b_107c));
        assert!(card.json.starts_with(r#"{"id":"1","title":"中文","#.as_bytes()));
        assert_eq!(card.encode(), record);
    }

    #[test]
    fn format_1_absent_card_round_trips() {
        let record = include_bytes!("../../tests/fixtures/stored/v1.absent-card");
        let card = StoredCard::decode(&Bytes::from_static(record)).unwrap();
        assert_eq!((card.fresh_until - card.loaded_at, card.json.len()), (5000, 0));
        assert_eq!(card.encode(), record);
    }
}
