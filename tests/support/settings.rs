//! A builder for the config file and the environment of a `hotlist` process.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::credentials::{ADMIN_TOKEN, PASSWORD};
use super::database::Database;

/// The default `articles.query`. It selects the published articles of the reference schema.
pub const ARTICLES_QUERY: &str = "SELECT a.id, a.title, a.content, a.author, a.category, a.published_at, \
    COALESCE(i.like_cnt, 0) AS likes, COALESCE(i.read_cnt, 0) AS views FROM articles a \
    LEFT JOIN interactives i ON i.biz = 'article' AND i.biz_id = a.id WHERE a.status = 2";

/// The contents of a config file, and the environment in which to run `hotlist` with it.
#[derive(Clone, Default)]
pub struct Settings {
    /// Config values by dotted key, such as `boards.hot.size`.
    values: BTreeMap<String, Value>,
    pub environment: Vec<(String, String)>,
    /// If set, this is the whole config file and `values` is ignored.
    raw_text: Option<String>,
    /// If set, the process runs only on this CPU core.
    pub cpu_core: Option<usize>,
}

impl Settings {
    /// Returns settings for one board, `hot`, that ranks the reference tables of `db` by likes. The
    /// schedule fires only on 29 February, so a node scans only at startup and on request.
    pub fn new(db: &Database) -> Self {
        Self::default()
            .set("database.url", db.url())
            .set("admin.token", ADMIN_TOKEN)
            .set("articles.query", ARTICLES_QUERY)
            .set("articles.content_format", "text")
            .set("articles.fields", ["likes"])
            .set("boards.hot.score", "likes")
            .set("ranking.schedule", "0 0 29 2 *")
    }

    /// Like [`Self::new`], but logs in to MySQL as root, which `migrate` and `seed` need to write.
    pub fn for_root_user(db: &Database) -> Self {
        Self::new(db).set("database.url", db.url().replace(&format!("hotlist:{PASSWORD}"), "root"))
    }

    /// Uses `text` verbatim as the config file.
    pub fn from_text(text: &str) -> Self {
        Self { raw_text: Some(text.to_owned()), ..Self::default() }
    }

    /// Sets the config value with the dotted `key`.
    pub fn set(mut self, key: &str, value: impl serde::Serialize) -> Self {
        self.values.insert(key.to_owned(), serde_json::to_value(value).unwrap());
        self
    }

    /// Removes the config value with the dotted `key`.
    pub fn unset(mut self, key: &str) -> Self {
        self.values.remove(key);
        self
    }

    /// Sets an environment variable for the process.
    pub fn set_env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.push((name.to_owned(), value.to_string()));
        self
    }

    /// Replaces `articles.query` and removes `articles.fields`, whose columns `query` may lack.
    pub fn with_query(self, query: &str) -> Self {
        self.set("articles.query", query).unset("articles.fields")
    }

    /// Pins the process to one CPU core.
    pub fn with_cpu_core(self, core: usize) -> Self {
        Self { cpu_core: Some(core), ..self }
    }

    pub fn with_scan_every_second(self) -> Self {
        self.set("ranking.schedule", "* * * * * *")
    }

    /// Enables `GET /articles/{id}`, with a cache TTL of 60 seconds.
    pub fn with_cards(self) -> Self {
        self.set("cards.ttl", "60s")
    }

    /// Enables live updates from the binlog for both reference tables.
    pub fn with_binlog(self) -> Self {
        self.set("live.binlog.articles", "id").set("live.binlog.interactives", "biz_id")
    }

    /// Uses the Redis server, or the proxy for one, on a loopback `port`.
    pub fn with_redis(self, port: u16) -> Self {
        self.set("redis.url", format!("redis://127.0.0.1:{port}"))
    }
}

/// Renders the config file. Values are written as JSON, whose strings, numbers and arrays are also
/// valid TOML.
impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.raw_text {
            Some(text) => f.write_str(text),
            None => self.values.iter().try_for_each(|(key, value)| writeln!(f, "{key} = {value}")),
        }
    }
}
