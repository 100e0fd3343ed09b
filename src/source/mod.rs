//! The owner's database, read only through the owner's query.
//!
//! Each backend has a directory with its `SqlDialect`, its driver and, if it has one, its change
//! feed. `backend` and `connection` select between them, and the other files are shared.

mod backend;
mod batcher;
mod change_event;
mod clock;
mod column;
mod connection;
mod database;
mod describe;
mod dialect;
mod error;
mod mysql;
mod plan;
mod pool;
mod row;
mod schema;
mod sqlite;
mod statements;
mod value;

pub use self::backend::get_dialect;
pub use self::batcher::{LOOKUP_TIMEOUT, LookupBatcher, LookupResult, Priority};
pub use self::change_event::ChangeEvent;
pub use self::database::{Scan, ScanStats, Source};
pub use self::error::SourceError;
pub use self::mysql::binlog::{Binlog, BinlogPosition, HEARTBEAT_TIMEOUT};
