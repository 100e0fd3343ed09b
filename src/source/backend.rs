//! Maps each backend to its SQL dialect.

use super::dialect::SqlDialect;
use super::mysql::dialect::MySqlDialect;
use super::sqlite::dialect::SqliteDialect;
use crate::config::Backend;

pub fn get_dialect(backend: Backend) -> &'static dyn SqlDialect {
    match backend {
        Backend::MySql => &MySqlDialect,
        Backend::Sqlite => &SqliteDialect,
    }
}
