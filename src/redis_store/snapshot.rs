//! The snapshot in Redis: one hash, with a field for the manifest and a field for each list.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use foldhash::HashMap;

use super::connection::COMMAND_TIMEOUT;
use super::keys::{MANIFEST_FIELD, format_list_field};
use super::lock::Lock;
use super::store::{RETENTION_MILLIS, RedisStore, build_script_command};
use crate::render::stored::{self, Manifest};
use crate::render::{List, Snapshot};

/// Arguments: the lease's token, the base version (empty for a full write), the new version, the
/// TTL, then pairs of field and value. An empty value deletes its field.
const WRITE_SCRIPT: &str = r"
if ARGV[2] ~= '' and redis.pcall('HGET', KEYS[2], 'version') ~= ARGV[2] then return 'base mismatch' end
-- At maxmemory, Redis rejects only a script's first write, and never a deletion.
redis.call('SET', KEYS[1], ARGV[1], 'KEEPTTL')
if ARGV[2] == '' then redis.call('UNLINK', KEYS[2]) end
for i = 5, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[2], ARGV[i])
  else redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1]) end
end
redis.call('HSET', KEYS[2], 'version', ARGV[3])
redis.call('PEXPIRE', KEYS[2], ARGV[4])
return 'written'";

/// Arguments: the TTL and the manifest's field. The `SET` tests for `maxmemory`, at which
/// `PEXPIRE` still succeeds.
const EXTEND_TTL_SCRIPT: &str = r"
redis.call('SET', KEYS[2], '', 'PX', 1000)
redis.call('PEXPIRE', KEYS[1], ARGV[1])
return redis.pcall('HEXISTS', KEYS[1], ARGV[2]) == 1";

/// Bounds the size of one reply, so that one timeout suits a snapshot of any size.
const MAX_LISTS_PER_READ: usize = 32;
const MAX_READ_COUNT: usize = 2000;
/// The timeout of a write grows with its size, at this rate.
const MIN_BYTES_PER_SECOND: f64 = 10e6;

impl RedisStore {
    /// Writes the lists that changed since `base`, or all lists if Redis does not hold `base`.
    /// Returns `false`, and writes nothing, if `lease` was lost.
    pub async fn write_snapshot(
        &self,
        lease: &Lock,
        snapshot: &Snapshot,
        mut base: Option<&Snapshot>,
    ) -> Result<bool> {
        loop {
            let mut command = lease.build_fenced_command(WRITE_SCRIPT, Some(&self.keys.snapshot));
            command.arg(base.map_or_default(|base| base.version.to_string()));
            command.arg(snapshot.version).arg(RETENTION_MILLIS);
            command.arg(MANIFEST_FIELD).arg(Manifest::encode(snapshot));
            let mut byte_count = 0;
            for (key, list) in snapshot.iter_changed_lists(base) {
                byte_count += list.body.plain.len();
                command.arg(format_list_field(key)).arg(stored::encode_list(list));
            }
            for (key, _) in base.iter().flat_map(|base| base.iter_lists()) {
                if snapshot.get_list(key).is_none() {
                    command.arg(format_list_field(key)).arg("");
                }
            }
            let timeout =
                COMMAND_TIMEOUT + Duration::from_secs_f64(byte_count as f64 / MIN_BYTES_PER_SECOND);
            let reply: Option<String> =
                self.bulk_connection.query_with_timeout(timeout, &command).await?;
            match reply.as_deref() {
                Some("base mismatch") => base = None,
                reply => return Ok(reply.is_some()),
            }
        }
    }

    /// Resets the snapshot's TTL, and returns whether it exists. Fails if Redis rejects writes.
    pub async fn extend_snapshot_ttl(&self) -> Result<bool> {
        let keys = [&*self.keys.snapshot, &self.keys.write_probe];
        let mut command = build_script_command(EXTEND_TTL_SCRIPT, &keys);
        self.control_connection.query(command.arg(RETENTION_MILLIS).arg(MANIFEST_FIELD)).await
    }

    /// Reads the snapshot, or returns `None` if Redis has none. Only lists that are newer than
    /// those in `local` are transferred; the others are shared with `local`.
    pub async fn read_snapshot(
        &self,
        board_count: usize,
        local: Option<&Snapshot>,
    ) -> Result<Option<Snapshot>> {
        let describe_error = || format!("foreign data under {:?} in Redis", self.keys.snapshot);
        let mut fetched_lists: HashMap<String, Arc<List>> = HashMap::default();
        let mut requested_fields: Vec<String> = Vec::new();
        // Each read also returns the current manifest, so a write between two reads is harmless.
        for _ in 0..MAX_READ_COUNT {
            let mut command = redis::cmd("HMGET");
            command.arg(&self.keys.snapshot).arg(MANIFEST_FIELD).arg(&requested_fields);
            let timeout = COMMAND_TIMEOUT * if requested_fields.is_empty() { 1 } else { 3 };
            let records: Vec<Option<Bytes>> =
                self.bulk_connection.query_with_timeout(timeout, &command).await?;
            let Some((Some(manifest), lists)) = records.split_first() else { return Ok(None) };
            let manifest = Manifest::decode(manifest, board_count).with_context(describe_error)?;
            for (field, record) in requested_fields.iter().zip(lists) {
                if let Some(record) = record {
                    let list = stored::decode_list(record).with_context(describe_error)?;
                    fetched_lists.insert(field.clone(), list);
                }
            }

            let mut snapshot = Snapshot::new(board_count, manifest.version, manifest.generated_at);
            let mut missing_fields = Vec::new();
            for (key, version) in manifest.iter_lists() {
                if let Some(local) = local.filter(|local| local.get_list_version(key) >= version) {
                    snapshot.set_list(key, local.get_list(key).cloned());
                    continue;
                }
                let field = format_list_field(key);
                match fetched_lists.get(&field).filter(|list| list.version == version) {
                    Some(list) => snapshot.set_list(key, Some(list.clone())),
                    None => {
                        ensure!(
                            !requested_fields.contains(&field),
                            "{}: the list {field:?} does not have the manifest's version {version}",
                            describe_error()
                        );
                        missing_fields.push(field);
                    }
                }
            }
            if missing_fields.is_empty() {
                return Ok(Some(snapshot));
            }
            missing_fields.truncate(MAX_LISTS_PER_READ);
            requested_fields = missing_fields;
        }
        bail!("the snapshot in Redis was still changing after {MAX_READ_COUNT} reads")
    }
}
