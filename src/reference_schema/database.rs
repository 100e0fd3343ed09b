//! A writable connection that creates the reference tables and fills them.

use std::fmt::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sqlx::mysql::MySqlConnection;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteJournalMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor};

use super::sample::ArticleGenerator;
use super::tables::{ARTICLES, INTERACTIVES, Table, get_analyze_statement};
use crate::config::{Backend, Database};
use crate::ranking::Millis;
use crate::resilience::with_timeout;

const ROWS_PER_INSERT: u64 = 1000;

pub enum ReferenceDatabase {
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

impl ReferenceDatabase {
    /// Connects with write access. A missing SQLite file is created.
    pub async fn connect(database: &Database) -> Result<Self> {
        let connect = async {
            match database {
                Database::MySql { options, .. } => options.connect().await.map(Self::MySql),
                Database::Sqlite(path) => {
                    let mut options =
                        SqliteConnectOptions::new().filename(path).disable_statement_logging();
                    // With a write-ahead log, a scan does not block writers. An existing file
                    // keeps its journal mode.
                    if !path.exists() {
                        options =
                            options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
                    }
                    options.connect().await.map(Self::Sqlite)
                }
            }
        };
        let connected = with_timeout("connecting", Database::CONNECT_TIMEOUT, connect).await;
        (connected.map_err(anyhow::Error::from))
            .and_then(|connected| connected.map_err(flatten_error))
            .with_context(|| format!("database.url: {database}"))
    }

    /// Creates the missing tables, and returns their names. It never alters an existing table.
    pub async fn migrate(&mut self) -> Result<Vec<&'static str>> {
        let mut missing_tables = Vec::new();
        for table in [ARTICLES, INTERACTIVES] {
            let Table { name, columns, .. } = table;
            if !self.has_table(&table).await? {
                missing_tables.push(table);
            } else if let Err(error) =
                self.execute(format!("SELECT {columns} FROM {name} LIMIT 0")).await
            {
                bail!(
                    "the table `{name}` exists and is not the reference table ({error}). Nothing was \
                     changed. A site with tables of its own needs no migration, only articles.query"
                );
            }
        }
        for table in &missing_tables {
            self.execute(table.get_migration(self.backend())).await?;
        }
        Ok(missing_tables.iter().map(|table| table.name).collect())
    }

    /// Whether both tables are empty. Fails if one does not exist.
    pub async fn is_empty(&mut self) -> Result<bool> {
        for table in [ARTICLES, INTERACTIVES] {
            let name = table.name;
            ensure!(
                self.has_table(&table).await?,
                "there is no table `{name}`; run `hotlist migrate` first"
            );
            let sql = format!("SELECT COUNT(*) FROM (SELECT 1 FROM {name} LIMIT 1) AS one");
            if self.query_integer(sql).await? > 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Inserts `article_count` generated articles in one transaction, so that an interrupted run
    /// can be repeated. They are dated before `now_expression`, which is SQL for the database's
    /// time in Unix milliseconds. `on_progress` receives the number of articles inserted so far.
    pub async fn seed(
        &mut self,
        article_count: u64,
        now_expression: &str,
        on_progress: impl Fn(u64),
    ) -> Result<()> {
        let now: Millis =
            self.query_integer(format!("SELECT CAST({now_expression} AS SIGNED)")).await?;
        let mut generator = ArticleGenerator::new(article_count, now);
        self.execute("BEGIN").await?;
        for first_id in (1..=article_count).step_by(ROWS_PER_INSERT as usize) {
            let last_id = article_count.min(first_id + ROWS_PER_INSERT - 1);
            let mut insert_articles = ARTICLES.build_insert_prefix();
            let mut insert_counts = INTERACTIVES.build_insert_prefix();
            for id in first_id..=last_id {
                let separator = if id == last_id { ';' } else { ',' };
                // Generated text contains no quotes, so it needs no escaping.
                let article = generator.generate_article(id);
                write!(
                    insert_articles,
                    "({id},'{}','{}','{}','{}',2,{}){separator}",
                    article.title,
                    article.content,
                    article.author,
                    article.category,
                    article.published_at
                )?;
                write!(
                    insert_counts,
                    "({id},'article',{id},{},{},{}){separator}",
                    article.read_count, article.like_count, article.collect_count
                )?;
            }
            self.execute(insert_articles + &insert_counts).await?;
            on_progress(last_id);
        }
        self.execute("COMMIT").await?;
        self.execute(get_analyze_statement(self.backend())).await
    }

    /// Adds `like_count` likes to the article `id`, and nine reads for each.
    pub async fn add_likes(&mut self, id: u64, like_count: u64) -> Result<()> {
        let read_count = like_count * 9;
        self.execute(format!(
            "UPDATE interactives SET like_cnt = like_cnt + {like_count}, \
             read_cnt = read_cnt + {read_count} WHERE biz = 'article' AND biz_id = {id}"
        ))
        .await
    }

    fn backend(&self) -> Backend {
        match self {
            Self::MySql(_) => Backend::MySql,
            Self::Sqlite(_) => Backend::Sqlite,
        }
    }

    async fn has_table(&mut self, table: &Table) -> Result<bool> {
        Ok(self.query_integer(table.build_exists_query(self.backend())).await? > 0)
    }

    async fn execute(&mut self, sql: impl Into<String>) -> Result<()> {
        let sql = AssertSqlSafe(sql.into());
        let result = match self {
            Self::MySql(connection) => connection.execute(sql).await.map(drop),
            Self::Sqlite(connection) => connection.execute(sql).await.map(drop),
        };
        result.map_err(flatten_error)
    }

    async fn query_integer(&mut self, sql: String) -> Result<i64> {
        let sql = AssertSqlSafe(sql);
        let result = match self {
            Self::MySql(connection) => sqlx::query_scalar(sql).fetch_one(connection).await,
            Self::Sqlite(connection) => sqlx::query_scalar(sql).fetch_one(connection).await,
        };
        result.map_err(flatten_error)
    }
}

/// Converts `error` to one with no source chain, since sqlx's message already includes its causes.
fn flatten_error(error: sqlx::Error) -> anyhow::Error {
    match error.as_database_error() {
        Some(database_error) => anyhow!("{}", database_error.message()),
        None => anyhow!("{error}"),
    }
}
