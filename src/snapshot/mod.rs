//! The snapshot that this node serves: its cache, its synchronization from Redis, and its file.

mod cache;
mod file;
mod redis_sync;
mod sync_coalescer;
mod writer;

pub use self::cache::{Freshness, MAX_CLOCK_SKEW_MS, SnapshotCache};
pub use self::file::restore_snapshot;
pub use self::redis_sync::RedisSync;
pub use self::writer::SnapshotWriter;
