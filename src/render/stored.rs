//! The encoding of snapshots in Redis and on disk: a manifest, and the body of each list.
//!
//! Each of these is a record: 16 hex digits of checksum, then JSON without a line break.

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::list::{List, Version};
use super::snapshot::{ListKey, Snapshot};
use crate::ranking::Millis;

/// Part of every Redis key and file name. A new encoding needs a new number and a migration.
pub const FORMAT_VERSION: u32 = 1;

const CHECKSUM_BYTES: usize = 16;

/// The table of contents of a stored snapshot.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: Version,
    pub generated_at: Millis,
    /// The board index, category and version of each list.
    lists: Vec<(usize, Option<String>, Version)>,
}

impl Manifest {
    /// Encodes the manifest of `snapshot` as a record.
    pub fn encode(snapshot: &Snapshot) -> Vec<u8> {
        let lists = snapshot.iter_lists().map(|((board_index, category), list)| {
            (board_index, category.map(str::to_owned), list.version)
        });
        let Snapshot { version, generated_at, .. } = *snapshot;
        let manifest = Self { version, generated_at, lists: lists.collect() };
        prepend_checksum(&serde_json::to_vec(&manifest).expect("a manifest has only string keys"))
    }

    /// Decodes `record`, and checks that every board index is below `board_count`.
    pub fn decode(record: &Bytes, board_count: usize) -> Result<Self> {
        let manifest: Self = serde_json::from_slice(&verify_checksum(record)?)?;
        for ((index, _), _) in manifest.iter_lists() {
            ensure!(index < board_count, "board index {index} is out of range 0..{board_count}");
        }
        Ok(manifest)
    }

    /// Iterates over the key and version of each list.
    pub fn iter_lists(&self) -> impl Iterator<Item = (ListKey<'_>, Version)> {
        let lists = self.lists.iter();
        lists.map(|(index, category, version)| ((*index, category.as_deref()), *version))
    }
}

pub fn encode_list(list: &List) -> Vec<u8> {
    prepend_checksum(&list.body.plain)
}

pub fn decode_list(record: &Bytes) -> Result<Arc<List>> {
    List::parse(verify_checksum(record)?)
}

/// Writes one record per line: the manifest of `snapshot`, then, in the manifest's order, the
/// lists that changed since `base`. `base` is the previous snapshot in the same file, if any.
pub fn write_file(
    snapshot: &Snapshot,
    base: Option<&Snapshot>,
    mut file: impl Write,
) -> io::Result<()> {
    let lists = snapshot.iter_changed_lists(base).map(|(_, list)| encode_list(list));
    for record in [Manifest::encode(snapshot)].into_iter().chain(lists) {
        file.write_all(&record)?;
        file.write_all(b"\n")?;
    }
    file.flush()
}

/// Returns the last complete snapshot in `file`, and the error that ended reading early, if any.
pub fn read_file(file: impl BufRead, board_count: usize) -> (Option<Snapshot>, Result<()>) {
    let (mut records, mut latest) = (file.split(b'\n').zip(1..).peekable(), None);
    while latest.is_none() || records.peek().is_some() {
        match read_snapshot(&mut records, board_count, latest.as_ref()) {
            Ok(snapshot) => latest = Some(snapshot),
            Err(error) => return (latest, Err(error)),
        }
    }
    (latest, Ok(()))
}

/// Reads what one call of [`write_file`] wrote. Each of `records` comes with its line number.
fn read_snapshot(
    records: &mut impl Iterator<Item = (io::Result<Vec<u8>>, usize)>,
    board_count: usize,
    base: Option<&Snapshot>,
) -> Result<Snapshot> {
    let mut read_record = || {
        let (record, line) = records.next().context("the file is truncated")?;
        anyhow::Ok((Bytes::from(record?), format!("record {line}")))
    };
    let (record, location) = read_record()?;
    let manifest = Manifest::decode(&record, board_count).context(location)?;
    let mut snapshot = Snapshot::new(board_count, manifest.version, manifest.generated_at);
    for (key, version) in manifest.iter_lists() {
        let list = match base.and_then(|base| base.get_list(key)) {
            Some(unchanged) if unchanged.version == version => unchanged.clone(),
            _ => read_record()
                .and_then(|(record, location)| decode_list(&record).context(location))?,
        };
        let found = list.version;
        ensure!(found == version, "a list has version {found}, but the manifest says {version}");
        snapshot.set_list(key, Some(list));
    }
    Ok(snapshot)
}

/// Builds the record for `content`.
pub fn prepend_checksum(content: &[u8]) -> Vec<u8> {
    [compute_checksum(content).as_bytes(), content].concat()
}

/// Returns the content of `record`, if its checksum matches.
pub fn verify_checksum(record: &Bytes) -> Result<Bytes> {
    let (expected, content) = record.split_at_checked(CHECKSUM_BYTES).unwrap_or_default();
    let computed = compute_checksum(content);
    // The start of foreign data may be private, so it is quoted only if it looks like a checksum.
    ensure!(
        !expected.is_empty() && expected.iter().all(u8::is_ascii_hexdigit),
        "the record does not start with a checksum"
    );
    ensure!(
        expected == computed.as_bytes(),
        "checksum mismatch: expected {}, computed {computed}",
        expected.escape_ascii()
    );
    Ok(record.slice(CHECKSUM_BYTES..))
}

fn compute_checksum(content: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(content))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../../tests/fixtures/stored/v1.snapshot");

    #[test]
    fn format_1_snapshot_round_trips() {
        let (snapshot, result) = read_file(FIXTURE.as_bytes(), 1);
        result.unwrap();
        let mut encoded = Vec::new();
        write_file(&snapshot.unwrap(), None, &mut encoded).unwrap();
        assert_eq!(encoded, FIXTURE.as_bytes());
    }

    #[test]
    fn error_names_the_corrupt_record() {
        let (snapshot, result) = read_file(FIXTURE.replace("Two", "Six").as_bytes(), 1);
        assert!(snapshot.is_none());
        let message = format!("{:#}", result.unwrap_err());
        assert!(message.starts_with("record 2: checksum mismatch: expected 20a48f"), "{message}");
    }
}
