//! The sqlx driver for SQLite: session setup, value decoding and error codes.

use std::path::Path;
use std::time::{Duration, Instant};

use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{ConnectOptions, Row, TypeInfo, ValueRef};

use crate::source::error::SourceError;
use crate::source::value::Value;

/// Opens the file read-only. A statement waits up to `timeout` for a lock.
pub async fn connect(path: &Path, timeout: Duration) -> sqlx::Result<SqliteConnection> {
    let options = SqliteConnectOptions::new().filename(path).read_only(true).busy_timeout(timeout);
    // sqlx sends rows from its worker thread through a channel. A small buffer would limit
    // throughput.
    options.row_buffer_size(1024).disable_statement_logging().connect().await
}

/// Makes SQLite itself end the next statement after `timeout`.
pub async fn set_statement_timeout(
    connection: &mut SqliteConnection,
    timeout: Duration,
) -> sqlx::Result<()> {
    let deadline = Instant::now() + timeout;
    connection
        .lock_handle()
        .await?
        .set_progress_handler(100_000, move || Instant::now() < deadline);
    Ok(())
}

/// Decodes the column at `index` by the storage class of its value.
pub fn decode_value(row: &SqliteRow, index: usize) -> Value<'_> {
    let Some(raw) = row.try_get_raw(index).ok().filter(|raw| !raw.is_null()) else {
        return Value::Null;
    };
    let value = match raw.type_info().name() {
        "INTEGER" => row.try_get_unchecked(index).map(|n: i64| Value::Integer(n.into())),
        "REAL" => row.try_get_unchecked(index).map(Value::Float64),
        _ => row.try_get_unchecked(index).map(Value::Bytes),
    };
    value.unwrap_or(Value::Null)
}

/// Classifies `error` by its SQLite result code. `timeout` is the statement timeout, for the
/// message.
pub fn classify_error(error: &sqlx::Error, timeout: Duration) -> SourceError {
    const SQL_ERROR: u32 = 1;
    const BUSY: u32 = 5;
    const INTERRUPT: u32 = 9;
    const CANNOT_OPEN: u32 = 14;
    const NOT_A_DATABASE: u32 = 26;

    let Some(sqlite_error) = error.as_database_error() else {
        return SourceError::Unreachable(error.to_string());
    };
    let message = sqlite_error.message().to_owned();
    // An extended code keeps the primary one in its low byte.
    match sqlite_error.code().and_then(|code| code.parse::<u32>().ok()).map(|code| code & 0xff) {
        Some(SQL_ERROR) => SourceError::InvalidQuery(message),
        Some(BUSY | INTERRUPT) => SourceError::from_statement_timeout(timeout),
        Some(CANNOT_OPEN | NOT_A_DATABASE) => SourceError::AccessDenied(message),
        _ => SourceError::QueryFailed(message),
    }
}
