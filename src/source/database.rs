//! [`Source`]: scans and lookups of the owner's query.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use foldhash::HashMap;
use tokio::time::Instant;

use super::clock::DatabaseClock;
use super::column::ColumnType;
use super::connection::Connection;
use super::describe::describe_query;
use super::error::SourceError;
use super::plan::find_unindexed_tables;
use super::pool::Pool;
use super::row::{RowDecoder, RowError};
use super::schema::Schema;
use super::statements::{build_id_query, build_lookup_query, build_scan_query};
use crate::config::Config;
use crate::ranking::Millis;
use crate::ranking::candidates::Candidates;
use crate::ranking::card::{Article, ArticleRow};
use crate::ranking::id::{self, Id};
use crate::resilience::{CircuitBreaker, with_timeout};
use crate::telemetry::{ErrorLog, HealthStatus, Metrics};

/// For a longer `IN` list, a server may read the whole table instead of using the index.
pub const MAX_IDS_PER_STATEMENT: usize = 900;
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_SKIPPED_EXAMPLES: usize = 5;
const ROWS_PER_PROGRESS_REPORT: usize = 4096;

/// The owner's database, as seen through the query of one config.
pub struct Source {
    /// Whether a connection can be opened.
    pub health: HealthStatus,
    /// Counts the same results as `health`, for the `breaker_open` metric.
    pub breaker: CircuitBreaker,
    config: Arc<Config>,
    metrics: Arc<Metrics>,
    lookup_pool: Pool,
    ping_pool: Pool,
    /// Loaded by each scan, or else by the first lookup.
    schema: ArcSwapOption<Schema>,
    clock: DatabaseClock,
}

#[derive(Default)]
pub struct Scan {
    pub candidates: Candidates,
    pub stats: ScanStats,
}

#[derive(Default)]
pub struct ScanStats {
    pub row_count: usize,
    pub skipped_row_count: usize,
    /// The id and the reason of the first few skipped rows.
    pub skipped_examples: Vec<(String, String)>,
}

/// What the server's query plans say about the statements that hotlist sends.
pub struct PlanReport {
    pub has_content_column: bool,
    /// The tables that a scan reads whole because no index applies.
    pub unindexed_scan_tables: Vec<String>,
    /// The tables that a lookup reads whole because no index applies.
    pub unindexed_lookup_tables: Vec<String>,
}

impl Source {
    /// Creates the source. It connects on first use.
    pub fn new(config: &Arc<Config>, metrics: &Arc<Metrics>, error_log: &Arc<ErrorLog>) -> Self {
        Self {
            health: HealthStatus::new(&config.database, error_log),
            breaker: CircuitBreaker::default(),
            config: config.clone(),
            metrics: metrics.clone(),
            lookup_pool: Pool::new(&config.database, "a lookup", config.scan_timeout, metrics),
            ping_pool: Pool::new(&config.database, "a ping", PING_TIMEOUT, metrics),
            schema: ArcSwapOption::empty(),
            clock: DatabaseClock::default(),
        }
    }

    /// Returns the database's time. It is valid after any successful scan or lookup.
    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    /// Reads every row that a board could list. `on_progress` receives the row count so far.
    pub async fn scan(
        &self,
        on_progress: impl Fn(usize) + Send + Sync,
    ) -> Result<Scan, SourceError> {
        with_timeout("the scan", self.config.scan_timeout, async {
            let (mut connection, schema) = self.connect_and_describe().await?;
            // Cards must come from the server that is scanned, and an older connection may lead to
            // another one.
            self.lookup_pool.close_idle_connections().await;
            let mut decoder = RowDecoder::new(&schema);
            let Scan { mut candidates, mut stats } = Scan::default();
            candidates.has_numeric_ids = schema.id.column_type != ColumnType::Text;
            let sql = build_scan_query(&schema, self.now());
            let query = connection.for_each_row(&sql, |row| {
                match decoder.decode_candidate(row)? {
                    None => {
                        candidates.has_numeric_ids &= decoder.is_id_numeric;
                        candidates.push(&decoder.id, &decoder.candidate);
                    }
                    Some(error) => stats.record_skipped_row(&decoder.id, error),
                }
                stats.row_count += 1;
                if stats.row_count % ROWS_PER_PROGRESS_REPORT == 0 {
                    on_progress(stats.row_count);
                }
                Ok(())
            });
            query.await.map_err(|error| error.with_setting_name("articles.query"))?;
            connection.close().await;
            Ok(Scan { candidates, stats })
        })
        .await?
    }

    /// Reads every row of each of `ids`. An id that does not exist maps to an article with no rows.
    pub async fn look_up_articles(
        self: &Arc<Self>,
        ids: &[Id],
    ) -> Result<HashMap<Id, Article>, SourceError> {
        self.look_up_with_pool(&self.lookup_pool, ids).await
    }

    /// Whether the id column's type can hold `id`. True until the schema has been loaded.
    pub fn is_id_in_range(&self, id: &str) -> bool {
        self.schema.load().as_ref().is_none_or(|schema| schema.is_id_in_range(id))
    }

    /// Reads the id of every article, and returns the [`id::hash`] of each.
    pub async fn read_id_hashes(&self) -> Result<Vec<u64>, SourceError> {
        with_timeout("reading all ids", self.config.scan_timeout, async {
            let (mut connection, schema) = self.connect_and_describe().await?;
            let (mut hashes, mut id) = (Vec::new(), String::new());
            let sql = build_id_query(&schema);
            let query = connection.for_each_row(&sql, |row| {
                if row.get(0).write_id(&mut id) {
                    hashes.push(id::hash(&id));
                }
                Ok(())
            });
            query.await?;
            connection.close().await;
            Ok(hashes)
        })
        .await?
    }

    /// Reads the server's plans for a scan and for a lookup of `sample_id`, without running them.
    pub async fn explain_queries(&self, sample_id: Id) -> Result<PlanReport, SourceError> {
        with_timeout("reading the query plans", self.config.scan_timeout, async {
            let (mut connection, schema) = self.connect_and_describe().await?;
            let dialect = schema.dialect();
            let is_unbounded =
                self.config.articles.boards.iter().any(|board| board.window.is_none());
            let scan = build_scan_query(&schema, self.now());
            let lookup = build_lookup_query(&schema, &[sample_id]);
            let report = PlanReport {
                has_content_column: schema.content.is_some(),
                unindexed_scan_tables: find_unindexed_tables(
                    &mut connection,
                    dialect,
                    &scan,
                    is_unbounded,
                )
                .await?,
                unindexed_lookup_tables: find_unindexed_tables(
                    &mut connection,
                    dialect,
                    &lookup,
                    false,
                )
                .await?,
            };
            connection.close().await;
            Ok(report)
        })
        .await?
    }

    /// Checks the connection without a statement, and records the result in [`Self::health`].
    pub async fn ping(&self) -> Result<(), SourceError> {
        if self.health.is_failing() {
            // Only a new connection proves that the next scan can open one, and idle ones may hang.
            self.close_idle_connections().await;
        }
        let result = self.ping_pool.with_connection(|connection| Box::pin(connection.ping())).await;
        match &result {
            Ok(()) => {
                self.breaker.record_success();
                self.health.record_success();
            }
            Err(error) => self.record_connection_failure(error),
        }
        result
    }

    /// Marks the database as failing until the next successful [`Self::ping`].
    pub fn record_connection_failure(&self, error: &SourceError) {
        self.breaker.record_failure();
        self.health.record_failure(error);
    }

    /// Loads the schema unless it is cached, so that [`Self::is_id_in_range`] is exact.
    pub async fn preload_schema(&self) -> Result<(), SourceError> {
        self.get_schema().await.map(drop)
    }

    pub async fn close_idle_connections(&self) {
        tokio::join!(
            self.lookup_pool.close_idle_connections(),
            self.ping_pool.close_idle_connections()
        );
    }

    /// Like [`Self::look_up_articles`], but with the connections and the timeout of `pool`.
    pub(super) async fn look_up_with_pool(
        self: &Arc<Self>,
        pool: &Pool,
        ids: &[Id],
    ) -> Result<HashMap<Id, Article>, SourceError> {
        let schema = self.get_schema().await?;
        let mut articles: HashMap<_, _> =
            ids.iter().map(|id| (id.clone(), Article::default())).collect();
        let mut ids_in_range: Vec<Id> =
            articles.keys().filter(|id| schema.is_id_in_range(id)).cloned().collect();
        // Sorted ids in one statement share pages of the index.
        ids_in_range.sort_unstable();
        for ids in ids_in_range.chunks(MAX_IDS_PER_STATEMENT) {
            let sql: Arc<str> = build_lookup_query(&schema, ids).into();
            let query = pool.with_connection(|connection| {
                Box::pin(self.clone().run_lookup_query(connection, schema.clone(), sql.clone()))
            });
            let rows_by_id = query.await.inspect_err(|error| {
                // The columns may have changed since the schema was loaded.
                if matches!(error, SourceError::InvalidQuery(_)) {
                    self.schema.store(None);
                }
            })?;
            // Only exact matches count, while the server also matches `042` to 42 and `ABC` to
            // `abc`.
            for (id, rows) in rows_by_id {
                articles.entry(id).and_modify(|article| *article = Article::from_rows(rows));
            }
        }
        Ok(articles)
    }

    /// Runs `sql`, which is from [`build_lookup_query`], and groups its rows by id.
    async fn run_lookup_query(
        self: Arc<Self>,
        connection: &mut Connection,
        schema: Arc<Schema>,
        sql: Arc<str>,
    ) -> Result<HashMap<Id, Vec<ArticleRow>>, SourceError> {
        let mut decoder = RowDecoder::new(&schema);
        let mut rows_by_id: HashMap<Id, Vec<ArticleRow>> = HashMap::default();
        let (mut database_time, sent_at) = (None, Instant::now());
        let query = connection.for_each_row(&sql, |row| {
            let error = decoder.decode_candidate(row)?;
            let card = (!matches!(error, Some(RowError::InvalidIdOrDate(_)))).then(|| {
                let (card, time) = decoder.decode_card(row);
                database_time = time;
                card
            });
            let candidate = match error {
                None => Ok(decoder.candidate.clone()),
                Some(error) => Err(error.into_message()),
            };
            rows_by_id.entry(decoder.id.as_str().into()).or_default().push((card, candidate));
            Ok(())
        });
        query.await.map_err(|error| error.with_setting_name("articles.query"))?;
        if let Some(time) = database_time {
            self.clock.correct(time, sent_at);
        }
        Ok(rows_by_id)
    }

    /// Returns the cached schema, or loads it.
    async fn get_schema(&self) -> Result<Arc<Schema>, SourceError> {
        if let Some(schema) = self.schema.load_full() {
            return Ok(schema);
        }
        with_timeout("describing the query", self.config.scan_timeout, async {
            let (connection, schema) = self.connect_and_describe().await?;
            connection.close().await;
            Ok(schema)
        })
        .await?
    }

    /// Opens a connection, and uses it to update the cached schema and the clock. The connection
    /// is not pooled, because sqlx would return the columns that it cached earlier.
    async fn connect_and_describe(&self) -> Result<(Connection, Arc<Schema>), SourceError> {
        let Config { database, scan_timeout, .. } = &*self.config;
        let mut connection = Connection::open(database, *scan_timeout, &self.metrics).await?;
        let schema = Arc::new(describe_query(&mut connection, &self.config).await?);
        let sql = format!("SELECT {}", schema.dialect().now_millis_expression());
        let query = connection.for_each_row(&sql, |row| {
            self.clock.set(row.get(0).to_number().unwrap_or_default() as Millis);
            Ok(())
        });
        query.await?;
        self.schema.store(Some(schema.clone()));
        Ok((connection, schema))
    }
}

impl ScanStats {
    fn record_skipped_row(&mut self, id: &str, error: RowError) {
        self.skipped_row_count += 1;
        if self.skipped_examples.len() < MAX_SKIPPED_EXAMPLES {
            let id = id.chars().take(id::MAX_ID_BYTES).collect();
            self.skipped_examples.push((id, error.into_message()));
        }
    }
}
