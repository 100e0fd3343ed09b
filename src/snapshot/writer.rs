//! Writes snapshots to the snapshot file, without letting a slow disk delay readers for long.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::file::SnapshotFile;
use crate::render::Snapshot;
use crate::resilience::{Backoff, with_timeout};
use crate::telemetry::{ErrorLog, HealthStatus};

/// The longest that [`SnapshotWriter::save`], and so a new version, waits for the disk.
const SAVE_TIMEOUT: Duration = Duration::from_millis(200);
/// A write that takes longer marks the disk as failing.
const SLOW_WRITE_THRESHOLD: Duration = Duration::from_secs(2);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(500);

/// There is one for the process, so that writes stay in order across reloads.
pub struct SnapshotWriter {
    pub health: HealthStatus,
    state: Mutex<WriterState>,
    /// Locked for the duration of each write. `None` before the first write and after a failure.
    pub(super) file: Arc<tokio::sync::Mutex<Option<SnapshotFile>>>,
}

#[derive(Default)]
struct WriterState {
    /// The file of the config that serves requests. Saves to any other path are ignored.
    active_path: Option<PathBuf>,
    /// The snapshot that the file should hold.
    latest: Option<Arc<Snapshot>>,
    /// Whether `latest` has yet to be written.
    is_dirty: bool,
    /// Whether a task is running [`SnapshotWriter::flush`].
    is_flushing: bool,
}

impl SnapshotWriter {
    pub fn new(error_log: &Arc<ErrorLog>) -> Self {
        let health = HealthStatus::new("Writing to ranking.snapshot_dir", error_log);
        Self { health, state: Mutex::default(), file: Arc::default() }
    }

    /// Makes `path` the only file that is written, and discards any unwritten snapshot.
    pub(super) fn set_active_path(&self, path: Option<PathBuf>) {
        let mut state = self.state.lock();
        (state.active_path, state.latest) = (path, None);
    }

    /// Writes `snapshot` if `path` is active, and waits up to `SAVE_TIMEOUT` for that. A write that
    /// is slower or fails continues in the background. Until it succeeds, later calls do not wait,
    /// and only the last of their snapshots is written.
    pub(super) async fn save(self: &Arc<Self>, path: &Path, snapshot: Arc<Snapshot>) {
        {
            let mut state = self.state.lock();
            if state.active_path.as_deref() != Some(path) {
                return;
            }
            state.latest = Some(snapshot);
        }
        if let Some(flush) = self.request_flush() {
            let _ = timeout(SAVE_TIMEOUT, flush).await;
        }
    }

    /// Compacts the file with `fsync`, so that it survives a power loss, and stops further writes.
    pub async fn close(&self) {
        let target = self.state.lock().get_target();
        self.set_active_path(None);
        if let Some((path, snapshot)) = target {
            let replace =
                self.update_file(move |_| SnapshotFile::create(&path, snapshot).map(Some));
            let _ = timeout(SLOW_WRITE_THRESHOLD, replace).await;
        }
    }

    /// Marks the latest snapshot as unwritten. Returns the flush task, if this call started it.
    fn request_flush(self: &Arc<Self>) -> Option<JoinHandle<()>> {
        let mut state = self.state.lock();
        state.is_dirty = true;
        let was_flushing = std::mem::replace(&mut state.is_flushing, true);
        (!was_flushing).then(|| tokio::spawn(self.clone().flush()))
    }

    /// Writes the latest snapshot until the file is up to date, with backoff after a failure.
    async fn flush(self: Arc<Self>) {
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY, MAX_RETRY_DELAY);
        while let Some((path, snapshot)) = self.take_unwritten_snapshot() {
            let write = self.update_file(move |file| match file {
                Some(file) => file.append_or_replace(&path, snapshot).map(Some),
                None => SnapshotFile::create(&path, snapshot).map(Some),
            });
            match write.await {
                // A separate task, so that the version that was just appended does not wait for it.
                Ok(needs_compaction) if needs_compaction => {
                    drop(tokio::spawn(self.clone().compact()))
                }
                Ok(_) => {}
                Err(_) => {
                    self.state.lock().is_dirty = true;
                    backoff.wait().await;
                }
            }
        }
    }

    /// Returns the next path and snapshot to write. If there is none, the flush is marked as ended.
    fn take_unwritten_snapshot(&self) -> Option<(PathBuf, Arc<Snapshot>)> {
        let mut state = self.state.lock();
        let target = std::mem::take(&mut state.is_dirty).then(|| state.get_target()).flatten();
        state.is_flushing = target.is_some();
        target
    }

    /// Compacts the file, unless that is no longer needed. If it fails, a flush writes a new file.
    async fn compact(self: Arc<Self>) {
        let compact = |file: Option<SnapshotFile>| file.map(SnapshotFile::compact).transpose();
        if self.update_file(compact).await.is_err() {
            self.request_flush();
        }
    }

    /// Replaces the open file with the result of `update`, which runs on the blocking pool after
    /// all earlier updates. Records the outcome in `health`, and returns whether the file now needs
    /// compaction.
    async fn update_file(
        &self,
        update: impl FnOnce(Option<SnapshotFile>) -> Result<Option<SnapshotFile>> + Send + 'static,
    ) -> Result<bool> {
        let mut task = pin!(async {
            let mut file = self.file.clone().lock_owned().await;
            let task = spawn_blocking(move || {
                *file = update(file.take())?;
                Ok(file.as_ref().is_some_and(SnapshotFile::needs_compaction))
            });
            task.await?
        });
        let result = match with_timeout("a write", SLOW_WRITE_THRESHOLD, &mut task).await {
            Ok(result) => result,
            Err(timeout_error) => {
                self.health.record_failure(timeout_error);
                task.await
            }
        };
        self.health.record_result(&result);
        result
    }
}

impl WriterState {
    /// Returns the active path and the snapshot that it should hold, if there are both.
    fn get_target(&self) -> Option<(PathBuf, Arc<Snapshot>)> {
        self.active_path.clone().zip(self.latest.clone())
    }
}
