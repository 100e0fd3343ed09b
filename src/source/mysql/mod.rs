//! MySQL and MariaDB.

pub mod binlog;
pub mod dialect;
pub mod driver;
