//! Connects for replication, and checks the server's settings and the account's privileges. Each
//! error includes the line that fixes it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, Error, OptsBuilder, Row, SslOpts};
use sqlx::mysql::MySqlSslMode;

use crate::config::Database;

/// A location between two transactions in the binlog.
#[derive(Clone)]
pub struct BinlogPosition {
    pub(super) file_name: Arc<str>,
    pub(super) offset: u64,
}

/// Connects with `mysql_async`, giving the URL's options the same meaning as sqlx does.
pub async fn connect(database: &Database) -> Result<Conn> {
    let (options, url) = match database {
        Database::MySql { options, url } => (options, url),
        Database::Sqlite(_) => bail!("SQLite has no binlog"),
    };
    let password = url
        .password()
        .map(|encoded| percent_encoding::percent_decode_str(encoded).decode_utf8_lossy());
    let plaintext_options = OptsBuilder::default()
        .ip_or_hostname(options.get_host())
        .tcp_port(options.get_port())
        .socket(database.get_option("socket"))
        .prefer_socket(false)
        .user(Some(options.get_username()))
        .pass(password)
        .db_name(options.get_database());

    let ssl_mode = options.get_ssl_mode();
    let get_path = |option| database.get_option(option).map(|path| PathBuf::from(path).into());
    let identity = get_path("ssl-cert")
        .zip(get_path("ssl-key"))
        .map(|(cert, key)| ClientIdentity::new(cert, key));
    let tls = SslOpts::default()
        .with_root_certs(get_path("ssl-ca").into_iter().collect())
        .with_client_identity(identity)
        .with_danger_accept_invalid_certs(matches!(
            ssl_mode,
            MySqlSslMode::Preferred | MySqlSslMode::Required
        ))
        .with_danger_skip_domain_validation(!matches!(ssl_mode, MySqlSslMode::VerifyIdentity));
    let tls = (!matches!(ssl_mode, MySqlSslMode::Disabled) && options.get_socket().is_none())
        .then_some(tls);
    Ok(match Conn::new(plaintext_options.clone().ssl_opts(tls)).await {
        Err(Error::Driver(DriverError::NoClientSslFlagFromServer))
            if matches!(ssl_mode, MySqlSslMode::Preferred) =>
        {
            Conn::new(plaintext_options).await?
        }
        connection => connection?,
    })
}

/// The server's binlog settings, and the account that is connected to it.
pub struct ServerInfo {
    variables: HashMap<String, String>,
    /// In the form `'user'@'host'`.
    pub account: String,
}

impl ServerInfo {
    pub async fn read(connection: &mut Conn) -> Result<Self> {
        let variables = "SHOW GLOBAL VARIABLES WHERE Variable_name IN \
            ('log_bin', 'binlog_format', 'binlog_row_image', 'log_bin_compress')";
        let variables =
            connection.query::<(String, String), _>(variables).await?.into_iter().collect();
        let account: String =
            connection.query_first("SELECT CURRENT_USER()").await?.unwrap_or_default();
        let (user, host) = account.rsplit_once('@').unwrap_or_default();
        Ok(Self { variables, account: format!("'{user}'@'{host}'") })
    }

    /// Whether the global `variable` equals `value`, ignoring case.
    pub fn has_setting(&self, variable: &str, value: &str) -> bool {
        self.variables.get(variable).is_some_and(|actual| actual.eq_ignore_ascii_case(value))
    }

    /// Fails with the `my.cnf` lines that are needed, unless the server logs rows uncompressed.
    pub fn validate_settings(&self) -> Result<()> {
        let requirements = [
            (!self.has_setting("log_bin", "ON"), "log_bin = binlog"),
            (!self.has_setting("binlog_format", "ROW"), "binlog_format = ROW"),
            // The library silently skips MariaDB's compressed events.
            (self.has_setting("log_bin_compress", "ON"), "log_bin_compress = OFF"),
        ];
        let lines: Vec<_> = requirements
            .iter()
            .filter(|(is_unmet, _)| *is_unmet)
            .map(|(_, line)| format!("`{line}`"))
            .collect();
        ensure!(
            lines.is_empty(),
            "the server needs {} under [mysqld] in my.cnf, and a restart",
            lines.join(" and ")
        );
        Ok(())
    }

    /// Returns the position at which the next transaction will start.
    pub async fn read_end_position(&self, connection: &mut Conn) -> Result<BinlogPosition> {
        const SYNTAX_ERROR: u16 = 1064;
        // MariaDB supports only the first statement, and MySQL 8.4 only the second.
        let status = match connection.query_first::<Row, _>("SHOW MASTER STATUS").await {
            Err(Error::Server(error)) if error.code == SYNTAX_ERROR => {
                connection.query_first("SHOW BINARY LOG STATUS").await
            }
            status => status,
        };
        let status = status.map_err(|error| self.add_grant_hint(error))?;
        let position: Option<(String, u64)> = status.and_then(|row| row.get(0).zip(row.get(1)));
        let (file_name, offset) = position.context("the server reports no binlog position")?;
        Ok(BinlogPosition { file_name: file_name.into(), offset })
    }

    /// Replaces an "access denied" error with the `GRANT` statement that fixes it.
    pub fn add_grant_hint(&self, error: Error) -> anyhow::Error {
        match error {
            Error::Server(denied) if [1045, 1227].contains(&denied.code) => anyhow!(
                "the account lacks a privilege: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {};",
                self.account
            ),
            other => other.into(),
        }
    }
}
