//! The sqlx driver for MySQL and MariaDB: session setup, value decoding and error codes.

use std::time::Duration;

use sqlx::mysql::{
    MySqlColumn, MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow,
};
use sqlx::{AssertSqlSafe, Column, Connection, Executor, MySql, Row, Type, TypeInfo};

use crate::source::column::ColumnType;
use crate::source::error::SourceError;
use crate::source::value::Value;

const ER_UNKNOWN_SYSTEM_VARIABLE: u16 = 1193;

/// Opens a read-only session in which the server itself ends any statement after `timeout`.
pub async fn connect(
    options: &MySqlConnectOptions,
    timeout: Duration,
) -> sqlx::Result<MySqlConnection> {
    let mut connection = MySqlConnection::connect_with(options).await?;
    // With other server defaults, a pooled connection would keep reading one snapshot of the data,
    // or a scan would be truncated.
    connection.execute("SET autocommit = 1, sql_select_limit = 18446744073709551615; SET SESSION TRANSACTION READ ONLY").await?;
    // A client that stops reading holds its locks until `net_write_timeout`.
    let seconds = timeout.as_secs_f64();
    let set_timeouts =
        format!("SET net_write_timeout = {0}, lock_wait_timeout = {0}", seconds.ceil());
    let mysql_statement = format!("{set_timeouts}, max_execution_time = {}", timeout.as_millis());
    let mariadb_statement = format!("{set_timeouts}, max_statement_time = {seconds}");
    match connection.execute(AssertSqlSafe(mysql_statement)).await {
        Err(error) if get_error_number(&error) == Some(ER_UNKNOWN_SYSTEM_VARIABLE) => {
            connection.execute(AssertSqlSafe(mariadb_statement)).await?
        }
        result => result?,
    };
    Ok(connection)
}

pub fn get_column_type(column: &MySqlColumn) -> ColumnType {
    let type_info = column.type_info();
    // The name does not give the sign, since TINYINT(1) is named BOOLEAN with or without one.
    let is_signed = !<u64 as Type<MySql>>::compatible(type_info);
    let integer = |bit_count| ColumnType::Integer { bit_count, is_signed };
    match type_info.name().trim_end_matches(" UNSIGNED") {
        "BOOLEAN" | "TINYINT" => integer(8),
        "SMALLINT" => integer(16),
        "MEDIUMINT" => integer(24),
        "INT" => integer(32),
        "BIGINT" => integer(64),
        "DECIMAL" => ColumnType::Decimal,
        "FLOAT" => ColumnType::Float32,
        "DOUBLE" => ColumnType::Float64,
        "BIT" => ColumnType::Bit,
        "YEAR" => ColumnType::Year,
        "TIMESTAMP" => ColumnType::Timestamp,
        "DATETIME" | "DATE" => ColumnType::LocalTime,
        "TIME" => ColumnType::TimeOfDay,
        "GEOMETRY" | "VECTOR" => ColumnType::Opaque,
        "NULL" => ColumnType::Any,
        // This includes the binary types, since text with a `_bin` collation is reported as binary.
        _ => ColumnType::Text,
    }
}

/// Decodes the column at `index`. An undecodable value, such as a date with month 0, is NULL.
#[inline]
pub fn decode_value(row: &MySqlRow, index: usize, column_type: ColumnType) -> Value<'_> {
    fn decode<'r, T: sqlx::Decode<'r, MySql>>(row: &'r MySqlRow, index: usize) -> Option<T> {
        row.try_get_unchecked::<Option<T>, _>(index).ok().flatten()
    }
    let value = match column_type {
        ColumnType::Integer { is_signed: true, .. } => {
            decode(row, index).map(|n: i64| Value::Integer(n.into()))
        }
        ColumnType::Integer { is_signed: false, .. } | ColumnType::Bit | ColumnType::Year => {
            decode(row, index).map(|n: u64| Value::Integer(n.into()))
        }
        ColumnType::Decimal => decode(row, index).map(Value::Decimal),
        ColumnType::Float32 => decode(row, index).map(Value::Float32),
        ColumnType::Float64 => decode(row, index).map(Value::Float64),
        ColumnType::Timestamp | ColumnType::LocalTime => decode(row, index).map(Value::LocalTime),
        ColumnType::Text | ColumnType::TimeOfDay | ColumnType::Opaque | ColumnType::Any => {
            decode(row, index).map(Value::Bytes)
        }
    };
    value.unwrap_or(Value::Null)
}

/// Classifies `error` by its MySQL error number and SQLSTATE. `timeout` is the session's statement
/// timeout, for the message.
pub fn classify_error(error: &sqlx::Error, timeout: Duration) -> SourceError {
    let (Some(server_error), Some(number)) = (error.as_database_error(), get_error_number(error))
    else {
        return match error {
            sqlx::Error::Tls(_) | sqlx::Error::Configuration(_) => {
                SourceError::AccessDenied(error.to_string())
            }
            sqlx::Error::Io(io) => SourceError::Unreachable(io.to_string()),
            _ => SourceError::Unreachable(error.to_string()),
        };
    };
    let message = server_error.message().to_owned();
    let sql_state = server_error.code().unwrap_or_default();
    match number {
        // Wrong credentials, database name or client host; TLS required; or a locked account.
        1044 | 1045 | 1049 | 1130 | 1251 | 1698 | 1820 | 1862 | 3118 | 3159 | 4151 => {
            SourceError::AccessDenied(message)
        }
        // Too many connections, a shutdown, or a killed or idle connection.
        1040 | 1053 | 1129 | 1203 | 1226 | 1927 | 4031 => SourceError::Unreachable(message),
        _ if sql_state.starts_with("08") => SourceError::Unreachable(message),
        // A lock wait or a statement timed out.
        1205 | 1969 | 3024 => SourceError::from_statement_timeout(timeout),
        // A misused aggregate, clashing collations, a broken view, or a write.
        1111 | 1267 | 1270 | 1271 | 1356 | 1449 | 1792 => SourceError::InvalidQuery(message),
        // The SQLSTATE classes for syntax and access, cardinality, ambiguity, and unsupported
        // features.
        _ if ["42", "21", "23", "0A"].iter().any(|class| sql_state.starts_with(class)) => {
            SourceError::InvalidQuery(message)
        }
        _ => SourceError::QueryFailed(message),
    }
}

fn get_error_number(error: &sqlx::Error) -> Option<u16> {
    error.as_database_error()?.try_downcast_ref().map(MySqlDatabaseError::number)
}
