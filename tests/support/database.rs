//! A blocking SQL client for the MySQL or SQLite database that a node reads.
//!
//! `mysql.rs` adds the constructors that need a server, and `reference_schema.rs` adds the methods
//! that create and modify articles.

use std::sync::LazyLock;

use parking_lot::Mutex;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, MySqlConnection, Row};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::credentials::PASSWORD;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A handle that runs statements with full privileges, as the application that owns the database
/// would.
pub enum Database {
    /// The connection is opened on first use and then reused, so session variables persist.
    MySql { port: u16, name: String, connection: Box<Mutex<Option<MySqlConnection>>> },
    /// The temporary directory that contains `site.db`.
    Sqlite(TempDir),
}

impl Database {
    /// Returns a handle to the MySQL database `name` on a loopback `port`, without connecting.
    pub fn connect_lazy(port: u16, name: &str) -> Self {
        Self::MySql { port, name: name.to_owned(), connection: Box::default() }
    }

    /// Returns a handle to a new SQLite database, whose file is created on first use.
    pub fn create_sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub fn name(&self) -> &str {
        if let Self::MySql { name, .. } = self { name } else { "site.db" }
    }

    /// Returns the value for `database.url`. On MySQL it uses the read-only account.
    pub fn url(&self) -> String {
        match self {
            Self::MySql { port, .. } => self.url_with_port(*port),
            Self::Sqlite(directory) => format!("sqlite://{}/site.db", directory.path().display()),
        }
    }

    /// Returns the MySQL URL with another `port`, usually that of a `FaultProxy`.
    pub fn url_with_port(&self, port: u16) -> String {
        format!("mysql://hotlist:{PASSWORD}@127.0.0.1:{port}/{}", self.name())
    }

    /// Runs one or more statements, and panics if any of them fails.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.try_execute(sql).unwrap();
    }

    /// Runs a query and returns the first column of each row as text.
    #[track_caller]
    pub fn query_column(&self, sql: &str) -> Vec<String> {
        self.try_execute(sql).unwrap()
    }

    /// Counts the executions of prepared statements that contain `substring`, across the whole
    /// server. The server must have been started with `--general-log`.
    pub fn count_statements(&self, substring: &str) -> usize {
        let executions = "mysql.general_log WHERE command_type = 'Execute'";
        let sql = format!("SELECT COUNT(*) FROM {executions} AND argument LIKE '%{substring}%'");
        self.query_column(&sql)[0].parse().unwrap()
    }

    /// Runs one or more statements and returns the first column of each row as text.
    pub fn try_execute(&self, sql: &str) -> sqlx::Result<Vec<String>> {
        let build_query = || AssertSqlSafe(sql.to_owned());
        match self {
            Self::MySql { port, name, connection } => {
                let mut cached_connection = connection.lock();
                let options =
                    MySqlConnectOptions::new().host("127.0.0.1").port(*port).username("root");
                let options = options
                    .database(name)
                    .timezone(None)
                    .ssl_mode(sqlx::mysql::MySqlSslMode::Disabled);
                let fetch_rows = |mut connection: MySqlConnection| {
                    RUNTIME
                        .block_on(connection.fetch_all(build_query()))
                        .map(|rows| (connection, rows))
                };
                // Reconnect after an I/O error, because the server may have been restarted.
                let (connection, rows) = match cached_connection.take().map(fetch_rows) {
                    None | Some(Err(sqlx::Error::Io(_))) => {
                        fetch_rows(RUNTIME.block_on(options.connect())?)?
                    }
                    Some(result) => result?,
                };
                *cached_connection = Some(connection);
                Ok(rows.iter().map(|row| row.try_get_unchecked(0).unwrap_or_default()).collect())
            }
            Self::Sqlite(directory) => RUNTIME.block_on(async {
                let options =
                    SqliteConnectOptions::new().filename(directory.path().join("site.db"));
                let rows = options
                    .create_if_missing(true)
                    .connect()
                    .await?
                    .fetch_all(build_query())
                    .await?;
                Ok(rows.iter().map(|row| row.get_unchecked(0)).collect())
            }),
        }
    }
}
