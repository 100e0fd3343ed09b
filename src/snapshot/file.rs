//! The snapshot file, from which a node can start while every server is down.
//!
//! Each version is appended to it, which is quick: only the changed lists, and no `fsync`. Once
//! the file has grown enough it is compacted, by atomically replacing it with one whole snapshot.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio::task::spawn_blocking;

use crate::config::Config;
use crate::render::Snapshot;
use crate::render::stored::{self, FORMAT_VERSION};
use crate::telemetry::ErrorLog;

/// The file is compacted once it has both doubled and grown by this much.
const MIN_GROWTH_BYTES: u64 = 8 << 20;

/// Returns the path of the snapshot file of `config`, or `None` if it has no `snapshot_dir`.
pub fn get_snapshot_path(config: &Config) -> Option<PathBuf> {
    let file_name = format!("{}.v{FORMAT_VERSION}.snapshot", config.fingerprint);
    Some(config.snapshot_dir.as_ref()?.join(file_name))
}

/// Returns the last complete snapshot in the file of `config`, and logs any corruption.
pub async fn restore_snapshot(config: &Config, error_log: &ErrorLog) -> Option<Arc<Snapshot>> {
    let path = get_snapshot_path(config)?;
    let (path_to_read, board_count) = (path.clone(), config.articles.boards.len());
    let read = spawn_blocking(move || match File::open(path_to_read) {
        Err(error) if error.kind() == ErrorKind::NotFound => (None, Ok(())),
        Err(error) => (None, Err(error.into())),
        Ok(file) => stored::read_file(BufReader::new(file), board_count),
    });
    let (snapshot, result) = read.await.unwrap_or_else(|panic| (None, Err(panic.into())));
    if let Err(error) = result {
        let part = if snapshot.is_some() { "end of the snapshot" } else { "snapshot" };
        error_log.warn(format!("ignoring the damaged {part} {}: {error:#}", path.display()));
    }
    snapshot.map(Arc::new)
}

/// An open snapshot file. Its methods block. They consume it, so that nothing is appended after
/// a write that failed partway.
pub struct SnapshotFile {
    file: File,
    path: PathBuf,
    length: u64,
    last_snapshot: Arc<Snapshot>,
    compaction_threshold: u64,
}

impl SnapshotFile {
    /// Atomically replaces the file at `path` with one that holds only `snapshot`.
    pub fn create(path: &Path, snapshot: Arc<Snapshot>) -> Result<Self> {
        let directory = path.parent().unwrap_or(path);
        fs::create_dir_all(directory)?;
        let temporary_file = tempfile::NamedTempFile::new_in(directory)?;
        stored::write_file(&snapshot, None, BufWriter::new(temporary_file.as_file()))?;
        temporary_file.as_file().sync_data()?;
        let file = temporary_file.persist(path)?;
        let length = file.metadata()?.len();
        let compaction_threshold = length + length.max(MIN_GROWTH_BYTES);
        Ok(Self {
            file,
            path: path.to_owned(),
            length,
            last_snapshot: snapshot,
            compaction_threshold,
        })
    }

    /// Appends `snapshot` if that is safe, and otherwise replaces the file at `path`.
    pub fn append_or_replace(self, path: &Path, snapshot: Arc<Snapshot>) -> Result<Self> {
        if !self.is_unmodified_at(path) || self.has_version_conflict(&snapshot) {
            return Self::create(path, snapshot);
        }
        stored::write_file(&snapshot, Some(&self.last_snapshot), BufWriter::new(&self.file))?;
        Ok(Self { length: self.file.metadata()?.len(), last_snapshot: snapshot, ..self })
    }

    pub fn needs_compaction(&self) -> bool {
        self.length > self.compaction_threshold
    }

    /// Replaces the file with one that holds only its last snapshot, if it has grown enough.
    pub fn compact(self) -> Result<Self> {
        if self.needs_compaction() {
            Self::create(&self.path, self.last_snapshot)
        } else {
            Ok(self)
        }
    }

    /// Whether `path` is still this file, with the length at which it was last written.
    fn is_unmodified_at(&self, path: &Path) -> bool {
        let (Ok(open), Ok(at_path)) = (self.file.metadata(), fs::metadata(path)) else {
            return false;
        };
        (open.dev(), open.ino(), self.length) == (at_path.dev(), at_path.ino(), at_path.len())
    }

    /// Whether a list of `snapshot` has the version of the one last written, but other content.
    /// A version that was written but never served can be reused, and an append would skip it.
    fn has_version_conflict(&self, snapshot: &Snapshot) -> bool {
        snapshot.iter_lists().any(|(key, list)| {
            let written = self.last_snapshot.get_list(key);
            written
                .is_some_and(|old| old.version == list.version && old.body.etag != list.body.etag)
        })
    }
}

#[cfg(test)]
mod tests {
    use foldhash::HashSet;

    use super::*;

    #[test]
    fn reused_version_with_other_content_replaces_the_file() {
        let fixture = include_bytes!("../../tests/fixtures/stored/v1.snapshot");
        let base = stored::read_file(&fixture[..], 1).0.unwrap();
        let [never_served, served] = ["1", "2"].map(|id| {
            let removed_ids = HashSet::from_iter([id.into()]);
            Arc::new(base.without_articles(&removed_ids, base.version + 1).unwrap())
        });
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("snapshot");
        SnapshotFile::create(&path, never_served)
            .unwrap()
            .append_or_replace(&path, served)
            .unwrap();

        let restored = stored::read_file(&fs::read(path).unwrap()[..], 1).0.unwrap();
        let ids: Vec<_> =
            restored.get_list((0, None)).unwrap().iter_ids().map(|id| &**id).collect();
        assert_eq!(ids, ["1"]);
    }
}
