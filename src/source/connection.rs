//! A read-only connection to any backend.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::mysql::{MySqlConnection, MySqlRow};
use sqlx::sqlite::{SqliteConnection, SqliteRow};
use sqlx::{
    AssertSqlSafe, Column as _, Connection as _, Executor, Row as _, SqlSafeStr, Statement,
    TypeInfo,
};

use super::column::{Column, ColumnType};
use super::error::SourceError;
use super::mysql::driver as mysql;
use super::sqlite::driver as sqlite;
use super::value::Value;
use crate::config::Database;
use crate::resilience::with_timeout;
use crate::telemetry::Metrics;

const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Connection {
    driver: Driver,
    /// The server itself ends any statement after this time.
    statement_timeout: Duration,
    gauge_guard: ConnectionGaugeGuard,
}

enum Driver {
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

/// A borrowed row of a result set.
#[derive(Clone, Copy)]
pub enum Row<'a> {
    MySql(&'a MySqlRow, &'a [ColumnType]),
    Sqlite(&'a SqliteRow),
}

impl<'a> Row<'a> {
    /// Decodes the column at `index`.
    #[inline]
    pub fn get(self, index: usize) -> Value<'a> {
        match self {
            Self::MySql(row, column_types) => mysql::decode_value(row, index, column_types[index]),
            Self::Sqlite(row) => sqlite::decode_value(row, index),
        }
    }

    /// Maps the name of each column to its value as text.
    pub fn to_text_by_name(self) -> HashMap<String, String> {
        let names: Vec<&str> = match self {
            Self::MySql(row, _) => row.columns().iter().map(|column| column.name()).collect(),
            Self::Sqlite(row) => row.columns().iter().map(|column| column.name()).collect(),
        };
        let names = names.into_iter().enumerate();
        names.map(|(index, name)| (name.to_owned(), self.get(index).to_text())).collect()
    }
}

impl Connection {
    /// Opens a connection. Every error that it returns satisfies
    /// [`SourceError::is_connection_error`].
    pub async fn open(
        database: &Database,
        statement_timeout: Duration,
        metrics: &Arc<Metrics>,
    ) -> Result<Self, SourceError> {
        let connect = async {
            match database {
                Database::MySql { options, .. } => mysql::connect(options, statement_timeout)
                    .await
                    .map(Driver::MySql)
                    .map_err(|error| mysql::classify_error(&error, statement_timeout)),
                Database::Sqlite(path) => sqlite::connect(path, statement_timeout)
                    .await
                    .map(Driver::Sqlite)
                    .map_err(|error| sqlite::classify_error(&error, statement_timeout)),
            }
        };
        let driver = with_timeout("connecting", Database::CONNECT_TIMEOUT, connect).await;
        let driver = driver.map_err(SourceError::from).flatten().map_err(|error| match error {
            SourceError::AccessDenied(message) | SourceError::InvalidQuery(message) => {
                SourceError::AccessDenied(message)
            }
            other => SourceError::Unreachable(other.to_string()),
        })?;
        Ok(Self { driver, statement_timeout, gauge_guard: ConnectionGaugeGuard::new(metrics) })
    }

    /// Runs `sql` and calls `visit` for each row as it arrives. `sql` is sent as a prepared
    /// statement, which unlike a plain query cannot hold several statements.
    pub async fn for_each_row(
        &mut self,
        sql: &str,
        mut visit: impl FnMut(Row) -> Result<(), SourceError>,
    ) -> Result<(), SourceError> {
        self.gauge_guard.metrics.database_queries.inc();
        let (sql, timeout) = (AssertSqlSafe(sql), self.statement_timeout);
        match &mut self.driver {
            Driver::MySql(connection) => {
                let classify_error = |error| mysql::classify_error(&error, timeout);
                let mut rows = sqlx::query(sql).persistent(false).fetch(connection);
                let mut column_types = Vec::new();
                while let Some(row) = rows.try_next().await.map_err(classify_error)? {
                    if column_types.is_empty() {
                        column_types.extend(row.columns().iter().map(mysql::get_column_type));
                    }
                    visit(Row::MySql(&row, &column_types))?;
                }
            }
            Driver::Sqlite(connection) => {
                let classify_error = |error| sqlite::classify_error(&error, timeout);
                sqlite::set_statement_timeout(connection, timeout).await.map_err(classify_error)?;
                let mut rows = sqlx::query(sql).persistent(false).fetch(connection);
                while let Some(row) = rows.try_next().await.map_err(classify_error)? {
                    visit(Row::Sqlite(&row))?;
                }
            }
        }
        Ok(())
    }

    /// Runs `sql`, and collects the result of `convert` for each row.
    pub async fn query_all<T>(
        &mut self,
        sql: &str,
        convert: impl Fn(Row) -> T,
    ) -> Result<Vec<T>, SourceError> {
        let mut results = Vec::new();
        let query = self.for_each_row(sql, |row| {
            results.push(convert(row));
            Ok(())
        });
        query.await?;
        Ok(results)
    }

    /// Returns the columns of `sql` without running it. sqlx caches the result for the lifetime
    /// of the connection.
    pub async fn describe_columns(&mut self, sql: &str) -> Result<Vec<Column>, SourceError> {
        fn convert_columns<C: sqlx::Column>(
            columns: &[C],
            get_column_type: fn(&C) -> ColumnType,
        ) -> Vec<Column> {
            let convert_column = |column: &C| Column {
                name: column.name().to_owned(),
                column_type: get_column_type(column),
                type_name: column.type_info().name().to_owned(),
            };
            columns.iter().map(convert_column).collect()
        }
        let (sql, timeout) = (AssertSqlSafe(sql).into_sql_str(), self.statement_timeout);
        let columns = match &mut self.driver {
            Driver::MySql(connection) => (connection.prepare(sql).await)
                .map(|statement| convert_columns(statement.columns(), mysql::get_column_type))
                .map_err(|error| mysql::classify_error(&error, timeout)),
            Driver::Sqlite(connection) => (connection.prepare(sql).await)
                .map(|statement| convert_columns(statement.columns(), |_| ColumnType::Any))
                .map_err(|error| sqlite::classify_error(&error, timeout)),
        };
        // The statement did not run, so its text must be the cause.
        columns.map_err(|error| match error {
            SourceError::QueryFailed(message) => SourceError::InvalidQuery(message),
            other => other,
        })
    }

    /// Checks that the connection works, without a statement.
    pub async fn ping(&mut self) -> Result<(), SourceError> {
        let result = match &mut self.driver {
            Driver::MySql(connection) => connection.ping().await,
            Driver::Sqlite(connection) => connection.ping().await,
        };
        result.map_err(|error| SourceError::Unreachable(error.to_string()))
    }

    /// Closes the connection gracefully, so that the server logs no "aborted connection" warning.
    pub async fn close(self) {
        match self.driver {
            Driver::MySql(connection) => {
                let _ = tokio::time::timeout(CLOSE_TIMEOUT, connection.close()).await;
            }
            Driver::Sqlite(_) => {}
        }
    }
}

/// Counts one connection in the `database_connections` gauge until it is dropped.
struct ConnectionGaugeGuard {
    metrics: Arc<Metrics>,
}

impl ConnectionGaugeGuard {
    fn new(metrics: &Arc<Metrics>) -> Self {
        metrics.database_connections.inc();
        Self { metrics: metrics.clone() }
    }
}

impl Drop for ConnectionGaugeGuard {
    fn drop(&mut self) {
        self.metrics.database_connections.dec();
    }
}
