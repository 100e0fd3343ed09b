//! The change feed of MySQL and MariaDB: the binlog, reduced to the ids of changed articles.

mod reader;
mod server;
mod table;

pub use self::reader::{Binlog, HEARTBEAT_TIMEOUT};
pub use self::server::BinlogPosition;
