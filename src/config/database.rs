//! Parses `database.url`, the location of the owner's database.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use url::Url;

use super::urls::{parse_server_url, resolve_path, split_scheme};

const MYSQL_URL_OPTIONS: &[&str] =
    &["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket", "collation", "timezone"];

/// A kind of database server. MariaDB counts as MySQL.
#[derive(Debug, Clone, Copy)]
pub enum Backend {
    MySql,
    Sqlite,
}

#[derive(Clone)]
pub enum Database {
    MySql { options: Box<MySqlConnectOptions>, url: Url },
    Sqlite(PathBuf),
}

impl Database {
    pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

    /// Parses the URL in `text`. Relative paths in it start at `base_directory`.
    pub(super) fn parse(text: &str, base_directory: &Path) -> Result<Self> {
        let (scheme, rest) = split_scheme(text);
        match scheme.as_str() {
            "mysql" | "mariadb" => Self::from_mysql_url(parse_server_url(text)?, base_directory),
            "sqlite" => {
                // The file is opened read-only, whatever options follow its name.
                let path = rest.split('?').next().unwrap_or_default();
                ensure!(!["", ":memory:"].contains(&path), "has no file name");
                Ok(Self::Sqlite(resolve_path(path, base_directory)))
            }
            _ => bail!("must be mysql://user:password@host:3306/database or sqlite://file"),
        }
    }

    fn from_mysql_url(mut url: Url, base_directory: &Path) -> Result<Self> {
        let mut options = Vec::new();
        for (key, value) in url.query_pairs() {
            let normalized_key = key.to_lowercase().replace(['-', '_'], "");
            // sqlx ignores an option that it does not know, so a typo could turn TLS checks off.
            let known_option =
                MYSQL_URL_OPTIONS.iter().find(|option| option.replace('-', "") == normalized_key);
            match known_option.copied() {
                Some(key @ ("ssl-ca" | "ssl-cert" | "ssl-key" | "socket")) => {
                    options.push((key, base_directory.join(&*value).display().to_string()));
                }
                // A `+` in a query string reads as a space.
                Some(key @ "timezone") => options.push((key, value.replace(' ', "+"))),
                Some(key @ "ssl-mode") => options.push((key, value.replace('-', "_"))),
                Some(key) => options.push((key, value.into_owned())),
                // The server converts any column to the connection's utf8mb4.
                None if normalized_key == "charset" => {}
                None => bail!("has an option that is not one of {}", MYSQL_URL_OPTIONS.join(", ")),
            }
        }
        url.query_pairs_mut().clear().extend_pairs(&options);
        let zone = options.into_iter().find(|(key, _)| *key == "timezone").map(|(_, zone)| zone);
        let options = MySqlConnectOptions::from_url(&url).map_err(|error| anyhow!("{error}"))?;
        ensure!(options.get_database().is_some(), "has no database name after the host");
        let host = options.get_host().trim_matches(['[', ']']).to_owned();
        // Undo what sqlx sets, so that the query means what it means in the `mysql` client.
        let options = options.host(&host).timezone(zone).pipes_as_concat(false);
        let options = options.no_engine_substitution(false).disable_statement_logging();
        Ok(Self::MySql { options: Box::new(options), url })
    }

    pub fn backend(&self) -> Backend {
        match self {
            Self::MySql { .. } => Backend::MySql,
            Self::Sqlite(_) => Backend::Sqlite,
        }
    }

    /// Whether `other` has the same location, credentials and options.
    pub fn has_same_url(&self, other: &Self) -> bool {
        match self {
            Self::MySql { url, .. } => {
                matches!(other, Self::MySql { url: other, .. } if url == other)
            }
            Self::Sqlite(path) => matches!(other, Self::Sqlite(other) if path == other),
        }
    }

    /// The name of the MySQL database, or of the SQLite file without its directory.
    pub fn name(&self) -> String {
        match self {
            Self::MySql { options, .. } => options.get_database().unwrap_or_default().to_owned(),
            Self::Sqlite(path) => path.file_name().unwrap_or_default().display().to_string(),
        }
    }

    /// Returns the value of a URL option, given its documented `name`.
    pub fn get_option(&self, name: &str) -> Option<String> {
        match self {
            Self::MySql { url, .. } => {
                url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
            }
            Self::Sqlite(_) => None,
        }
    }

    /// The server's address and the database's name, without credentials.
    pub fn address(&self) -> String {
        match self {
            Self::MySql { options, .. } => {
                let host = format!("{}:{}", options.get_host(), options.get_port());
                format!("{}/{}", self.get_option("socket").unwrap_or(host), self.name())
            }
            Self::Sqlite(path) => path.display().to_string(),
        }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MySql { .. } => write!(f, "MySQL at {}", self.address()),
            Self::Sqlite(_) => write!(f, "SQLite file {}", self.address()),
        }
    }
}
