//! The capped Redis stream that carries events between nodes.
//!
//! `XREAD` does not report entries that were lost to a trim, a flush or a failover. So each entry
//! has a field `after` with the id of its predecessor, and a reader compares that with its cursor.

use std::time::Duration;

use anyhow::Result;
use redis::streams::{StreamId, StreamRangeReply, StreamReadReply};

use super::connection::{COMMAND_TIMEOUT, ReconnectingConnection};
use super::store::{RETENTION_MILLIS, RedisStore, build_script_command};
use crate::ranking::Millis;

/// Arguments: the event, the time at which it expires all cards (or 0), and the TTL. The field
/// `expired` carries the latest such time forward from entry to entry.
const APPEND_SCRIPT: &str = r"
local kind = redis.call('TYPE', KEYS[1]).ok
if kind ~= 'stream' and kind ~= 'none' then redis.call('DEL', KEYS[1]) end
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1] or {'0-0', {}}
local expired = ARGV[2] == '0' and last[2][1] == 'expired' and last[2][2] or ARGV[2]
redis.call('XADD', KEYS[1], 'MAXLEN', '~', 4000, '*', 'expired', expired, 'after', last[1], 'event', ARGV[1])
return redis.call('PEXPIRE', KEYS[1], ARGV[3])";

const BLOCK_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_ENTRIES_PER_READ: usize = 200;

/// A position in the stream: the id of the last entry that was read.
#[derive(Clone)]
pub struct StreamCursor(String);

pub struct StreamEntry {
    /// The position after this entry.
    pub cursor: StreamCursor,
    /// Whether entries directly before this one were lost.
    pub follows_gap: bool,
    /// The encoded event.
    pub payload: Vec<u8>,
}

/// Reads the stream on a connection of its own, since `XREAD` blocks the connection.
pub struct StreamReader {
    connection: ReconnectingConnection,
    key: String,
}

impl RedisStore {
    /// Appends `payload` to the stream. `cards_expired_at` is set for an event that expires all
    /// cards, so that nodes which start later learn its time from [`Self::read_stream_end`].
    pub async fn append_event(
        &self,
        payload: &[u8],
        cards_expired_at: Option<Millis>,
    ) -> Result<()> {
        let mut command = build_script_command(APPEND_SCRIPT, &[&self.keys.event_stream]);
        command.arg(payload).arg(cards_expired_at.unwrap_or(0)).arg(RETENTION_MILLIS);
        self.control_connection.query(&command).await
    }

    /// Returns the end of the stream, and the last time at which all cards were expired (or 0).
    pub async fn read_stream_end(&self) -> Result<(StreamCursor, Millis)> {
        let mut command = redis::cmd("XREVRANGE");
        command.arg(&self.keys.event_stream).arg(&["+", "-", "COUNT", "1"]);
        let reply: StreamRangeReply = self.control_connection.query(&command).await?;
        let last_entry = reply.ids.first();
        let cursor = StreamCursor(last_entry.map_or("0-0", |entry| &entry.id).to_owned());
        Ok((cursor, last_entry.and_then(|entry| entry.get("expired")).unwrap_or(0)))
    }

    pub fn new_stream_reader(&self) -> StreamReader {
        let connection = self.control_connection.new_connection();
        StreamReader { connection, key: self.keys.event_stream.clone() }
    }
}

impl StreamReader {
    /// Returns a batch of the entries after `cursor`. If there is none and `should_block` is set,
    /// it waits up to `BLOCK_TIMEOUT` for one.
    pub async fn read_after(
        &self,
        cursor: &StreamCursor,
        should_block: bool,
    ) -> Result<Vec<StreamEntry>> {
        let mut command = redis::cmd("XREAD");
        command.arg("COUNT").arg(MAX_ENTRIES_PER_READ);
        if should_block {
            command.arg("BLOCK").arg(BLOCK_TIMEOUT.as_millis() as u64);
        }
        command.arg("STREAMS").arg(&self.key).arg(&cursor.0);
        let reply: Option<StreamReadReply> =
            self.connection.query_with_timeout(BLOCK_TIMEOUT + COMMAND_TIMEOUT, &command).await?;
        let entries = reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids);
        let mut last_id = cursor.0.clone();
        let convert_entry = |entry: StreamId| {
            let previous_id = std::mem::replace(&mut last_id, entry.id.clone());
            StreamEntry {
                follows_gap: entry.get("after") != Some(previous_id),
                payload: entry.get("event").unwrap_or_default(),
                cursor: StreamCursor(entry.id),
            }
        };
        Ok(entries.map(convert_entry).collect())
    }
}
