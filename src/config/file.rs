//! The settings as they are written in the config file and the environment, before validation.
//!
//! The field names are the public names of the settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use config::{ConfigError, Environment, File, FileFormat};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default)]
    pub http: Http,
    #[serde(default)]
    pub admin: Admin,
    pub database: Database,
    pub articles: Articles,
    #[serde(default)]
    pub boards: BTreeMap<String, Board>,
    #[serde(default)]
    pub ranking: Ranking,
    pub redis: Option<Redis>,
    pub cards: Option<Cards>,
    #[serde(default)]
    pub live: Live,
    pub export: Option<Export>,
    #[serde(default)]
    pub log: Log,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
pub struct Http {
    pub listen: Option<String>,
    pub cors_origins: List,
    pub cache_control: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct Admin {
    pub listen: Option<String>,
    pub token: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    pub url: String,
    #[serde(default, deserialize_with = "deserialize_duration")]
    pub timeout: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Articles {
    pub query: String,
    #[serde(default)]
    pub fields: List,
    pub time_zone: Option<String>,
    pub content_format: Option<String>,
    pub abstract_length: Option<Count>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Board {
    pub score: String,
    pub size: Option<Count>,
    #[serde(default)]
    pub show_score: bool,
    #[serde(default, deserialize_with = "deserialize_duration")]
    pub window: Option<Duration>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
    pub per_author: Option<Count>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
pub struct Ranking {
    pub schedule: Option<String>,
    #[serde(deserialize_with = "deserialize_duration")]
    pub local_ttl: Option<Duration>,
    pub snapshot_dir: Option<PathBuf>,
    pub default_board: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
pub struct Redis {
    pub url: Option<String>,
    pub sentinels: List,
    pub master: Option<String>,
    pub cluster: List,
    pub enabled: Option<bool>,
    pub prefix: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
pub struct Cards {
    #[serde(deserialize_with = "deserialize_duration")]
    pub ttl: Option<Duration>,
    pub memory: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
pub struct Live {
    pub binlog: BTreeMap<String, String>,
    #[serde(deserialize_with = "deserialize_duration")]
    pub recheck_after: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub url: String,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct Log {
    pub format: Option<String>,
}

/// An integer, kept as text because the `config` crate would round `2.5` and read `true` as 1.
pub type Count = String;

fn deserialize_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(D::Error::custom("`M` may be minutes or months; write `min` or `months`"));
    }
    let parsed = humantime::parse_duration(text.to_lowercase().trim());
    parsed.map(Some).map_err(|_| D::Error::custom(r#"expected a duration, such as "10s" or "7d""#))
}

/// A TOML array, or a comma-separated string, since an environment variable cannot hold an array.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of strings")]
pub enum List {
    Items(Vec<String>),
    Text(String),
}

impl Default for List {
    fn default() -> Self {
        Self::Items(Vec::new())
    }
}

impl List {
    /// Returns the items, trimmed and without empty ones.
    pub fn to_items(&self) -> Vec<&str> {
        let items: Vec<&str> = match self {
            Self::Items(items) => items.iter().map(|item| item.trim()).collect(),
            Self::Text(text) => {
                let is_bracket = |c| c == '[' || c == ']';
                let items = text.trim().trim_matches(is_bracket).split(',');
                items.map(|item| item.trim().trim_matches(['"', '\''])).collect()
            }
        };
        items.into_iter().filter(|item| !item.is_empty()).collect()
    }
}

impl Settings {
    /// Reads the file at `path`, with `HOTLIST__*` environment variables as overrides.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text =
            std::fs::read_to_string(path).context("cannot read the --config file as UTF-8 text")?;
        let environment = Environment::with_prefix("HOTLIST").separator("__").ignore_empty(true);
        Self::parse(&text, Some(environment), &[])
    }

    /// Parses the TOML in `text`, then applies `environment`, then `overrides`.
    pub fn parse(
        text: &str,
        environment: Option<Environment>,
        overrides: &[(&str, &str)],
    ) -> anyhow::Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut builder =
            config::Config::builder().add_source(File::from_str(&text, FileFormat::Toml));
        if let Some(environment) = environment {
            builder = builder.add_source(environment);
        }
        for (key, value) in overrides {
            builder = builder.set_override(*key, *value)?;
        }
        builder
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(|error| anyhow!(describe_error(&error)))
    }
}

/// Formats `error` without the source line or value that the library quotes, which may be a
/// password.
fn describe_error(error: &ConfigError) -> String {
    match error {
        ConfigError::FileParse { cause, .. } => {
            let message = cause.to_string();
            let is_source_excerpt = |line: &str| {
                line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
            };
            message.lines().filter(|line| !is_source_excerpt(line)).collect::<Vec<_>>().join(": ")
        }
        ConfigError::Type { expected, key, .. } => {
            format!("{}: expected {expected}", key.as_deref().unwrap_or("a setting"))
        }
        ConfigError::At { error, key: Some(key), .. } => {
            format!("{key}: {}", describe_error(error))
        }
        ConfigError::At { error, .. } => describe_error(error),
        ConfigError::NotFound(key) => format!("{key} is required"),
        ConfigError::Message(message) if message.starts_with("invalid type") => {
            let expected = message.rsplit_once(", expected ").map_or("", |(_, what)| what);
            let is_section = expected.starts_with("struct") || expected == "a map";
            format!("expected {}", if is_section { "a [section] of settings" } else { expected })
        }
        other => other.to_string().replace("unknown field", "unknown setting"),
    }
}
