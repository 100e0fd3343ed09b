//! The whole config, after validation.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::http::HeaderValue;
use url::Url;

use super::articles::Articles;
use super::database::{Backend, Database};
use super::file::{self, Settings};
use super::fingerprint::compute_fingerprint;
use super::redis::Redis;
use super::schedule::Schedule;
use super::urls::{resolve_path, split_scheme};
use super::values::{parse_address, parse_enum, validate_duration};

const DEFAULT_CACHE_CONTROL: &str =
    "public, max-age=5, stale-while-revalidate=30, stale-if-error=86400";

/// Every setting, parsed. It does not implement `Debug`, so that its passwords cannot be logged.
pub struct Config {
    pub listen: SocketAddr,
    /// `None` only in the demo.
    pub admin_listen: Option<SocketAddr>,
    pub admin_token: Option<String>,
    pub cors: Cors,
    pub cache_control: HeaderValue,
    pub database: Database,
    pub scan_timeout: Duration,
    pub articles: Articles,
    /// An index into `articles.boards`.
    pub default_board: usize,
    pub schedule: Schedule,
    pub local_ttl: Duration,
    pub snapshot_dir: Option<PathBuf>,
    /// Also `None` when `redis.enabled` is `false`.
    pub redis: Option<Redis>,
    pub cards: Option<Cards>,
    /// Maps each table to follow in the binlog to its column that holds an article id.
    pub binlog_tables: BTreeMap<String, String>,
    pub recheck_after: Duration,
    pub export: Option<Export>,
    pub json_logs: bool,
    /// A hash of the settings that determine lists and cards. It is part of every stored name.
    pub fingerprint: String,
}

/// The origins that may read public responses.
pub enum Cors {
    Off,
    Any,
    Listed(Vec<HeaderValue>),
}

/// The `[cards]` section.
#[derive(Clone, Copy, PartialEq)]
pub struct Cards {
    pub ttl: Duration,
    pub memory_bytes: u64,
}

/// The destination of the static export.
#[derive(Clone)]
pub enum Export {
    Directory(PathBuf),
    Bucket(Url),
}

impl Config {
    /// Reads the config file at `path`, with `HOTLIST__*` environment variables as overrides.
    pub fn load(path: &Path) -> Result<Self> {
        let load = || {
            let path = std::path::absolute(path)?;
            Self::from_settings(Settings::read(&path)?, path.parent().unwrap_or(&path))
        };
        load().with_context(|| path.display().to_string())
    }

    /// Parses `text` as a config file in `base_directory`, with `overrides` as pairs of setting
    /// and value. It ignores the environment.
    pub fn parse(text: &str, base_directory: &Path, overrides: &[(&str, &str)]) -> Result<Self> {
        Self::from_settings(Settings::parse(text, None, overrides)?, base_directory)
    }

    fn from_settings(settings: Settings, base_directory: &Path) -> Result<Self> {
        let Settings { http, admin, ranking, live, .. } = &settings;
        let database =
            Database::parse(&settings.database.url, base_directory).context("database.url")?;
        let articles = Articles::from_settings(&settings, database.backend())?;
        match database.backend() {
            Backend::MySql => {}
            Backend::Sqlite => ensure!(
                live.binlog.is_empty(),
                "live.binlog: SQLite has no binlog; remove this setting, and call POST /invalidate"
            ),
        }
        let is_printable = |byte: u8| byte == b' ' || byte.is_ascii_graphic();
        let token = admin.token.as_deref().map(str::trim);
        ensure!(
            token.is_none_or(|token| !token.is_empty() && token.bytes().all(is_printable)),
            "admin.token: must be printable ASCII, and not empty"
        );
        let cache_control = http.cache_control.as_deref().unwrap_or(DEFAULT_CACHE_CONTROL);
        let schedule = ranking.schedule.as_deref().unwrap_or("0 * * * * *");
        let log_format = settings.log.format.as_deref().unwrap_or("text");
        let export =
            settings.export.as_ref().map(|export| Export::parse(&export.url, base_directory));
        Ok(Self {
            listen: parse_address("http.listen", http.listen.as_deref(), "127.0.0.1:8080")?,
            admin_listen: Some(parse_address(
                "admin.listen",
                admin.listen.as_deref(),
                "127.0.0.1:8081",
            )?),
            admin_token: token.map(str::to_owned),
            cors: Cors::parse(&http.cors_origins.to_items()).context("http.cors_origins")?,
            cache_control: cache_control.trim().parse().context("http.cache_control")?,
            scan_timeout: validate_duration("database.timeout", settings.database.timeout, 120)?,
            default_board: articles.resolve_default_board(ranking.default_board.as_deref())?,
            schedule: Schedule::parse(schedule).context("ranking.schedule")?,
            local_ttl: validate_duration("ranking.local_ttl", ranking.local_ttl, 10)?,
            snapshot_dir: ranking.snapshot_dir.as_ref().map(|dir| base_directory.join(dir)),
            redis: settings.redis.as_ref().map(Redis::from_settings).transpose()?.flatten(),
            cards: settings.cards.as_ref().map(Cards::from_settings).transpose()?,
            binlog_tables: live
                .binlog
                .iter()
                .map(|(table, column)| (table.trim().into(), column.trim().into()))
                .collect(),
            recheck_after: validate_duration("live.recheck_after", live.recheck_after, 2)?,
            export: export.transpose().context("export.url")?,
            json_logs: parse_enum("log.format", log_format, &[("text", false), ("json", true)])?,
            fingerprint: compute_fingerprint(&database, &articles),
            database,
            articles,
        })
    }
}

impl Cors {
    fn parse(origins: &[&str]) -> Result<Self> {
        // Browsers send an origin in lower case, without a default port or a trailing slash.
        let normalize_origin = |origin: &&str| {
            let url = Url::parse(origin).ok().filter(|url| url.has_host() && url.path().len() <= 1);
            let url = url.filter(|url| !url.authority().contains(['*', '@']));
            let url =
                url.context("each must be \"*\" or an origin, such as https://example.com")?;
            Ok(format!("{}://{}", url.scheme(), url.authority()).parse()?)
        };
        Ok(match origins {
            [] => Self::Off,
            _ if origins.contains(&"*") => Self::Any,
            _ => Self::Listed(origins.iter().map(normalize_origin).collect::<Result<_>>()?),
        })
    }
}

impl Cards {
    fn from_settings(cards: &file::Cards) -> Result<Self> {
        let memory = cards.memory.as_deref().unwrap_or("128MB").parse::<size::Size>().ok();
        let memory = memory.map(|size| size.bytes()).filter(|bytes| *bytes >= 1_000_000);
        let memory = memory.context("cards.memory: must be 1MB or more, such as \"128MB\"")?;
        Ok(Self {
            ttl: validate_duration("cards.ttl", cards.ttl, 60)?,
            memory_bytes: memory.unsigned_abs(),
        })
    }
}

impl Export {
    fn parse(url: &str, base_directory: &Path) -> Result<Self> {
        let (scheme, rest) = split_scheme(url);
        match scheme.as_str() {
            "file" if !rest.is_empty() => Ok(Self::Directory(resolve_path(rest, base_directory))),
            "s3" => {
                let url = Url::parse(url.trim())?;
                ensure!(url.has_host(), "has no bucket name");
                ensure!(
                    !rest.contains('@'),
                    "keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                );
                Ok(Self::Bucket(url))
            }
            _ => bail!("must be file:///directory or s3://bucket/prefix"),
        }
    }
}
