//! The Prometheus counters and gauges of the process. They outlive reloads.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The cache tier that served a request. Its name is the `x-cache` header and a metric label.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tier {
    Local,
    Redis,
    Stale,
    Database,
    /// No tier could serve the request, so the response is a 503.
    Unavailable,
}

impl Tier {
    pub const ALL: [Self; 5] =
        [Self::Local, Self::Redis, Self::Stale, Self::Database, Self::Unavailable];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Redis => "redis",
            Self::Stale => "stale",
            Self::Database => "database",
            Self::Unavailable => "unavailable",
        }
    }
}

/// A public route whose responses are counted.
#[derive(Clone, Copy)]
pub enum Route {
    Ranking,
    Boards,
    Articles,
}

/// Indexed by [`Route`].
const ROUTE_LABELS: [&str; 3] = ["/ranking", "/boards", "/articles/{id}"];

#[derive(Clone, Copy)]
pub enum ScanOutcome {
    Published,
    Failed,
    /// The ranker's term ended before the result was published.
    Discarded,
}

/// Indexed by [`ScanOutcome`].
const OUTCOME_LABELS: [&str; 3] = ["published", "failed", "discarded"];

#[derive(Default)]
pub struct Metrics {
    /// Indexed by route and tier, so that counting a response is one atomic add.
    responses: [[Counter; Tier::ALL.len()]; ROUTE_LABELS.len()],
    scans: [Counter; OUTCOME_LABELS.len()],
    pub scan_seconds: Gauge<f64, AtomicU64>,
    pub scanned_rows: Gauge,
    pub skipped_rows: Gauge,
    pub non_finite_rows: Gauge,
    pub excluded_categories: Gauge,
    pub patches: Counter,
    pub rerank_seconds: Gauge<f64, AtomicU64>,
    pub database_queries: Counter,
    pub database_connections: Gauge,
    pub binlog_lag_seconds: Gauge,
    pub http_connections: Gauge,
    pub shed_connections: Counter,
}

impl Metrics {
    /// Counts a response of `route` that came from `tier`, or a 503 for `None`.
    pub fn count_response(&self, route: Route, tier: Option<Tier>) {
        self.responses[route as usize][tier.unwrap_or(Tier::Unavailable) as usize].inc();
    }

    pub fn count_scan(&self, outcome: ScanOutcome) {
        self.scans[outcome as usize].inc();
    }

    /// Builds the registry for one scrape. The metric names are public, and must not change.
    pub fn build_registry(&self) -> Registry {
        let responses = Family::<[(&str, &str); 2], Counter>::default();
        for (route, counters) in ROUTE_LABELS.into_iter().zip(&self.responses) {
            for (tier, counter) in Tier::ALL.into_iter().zip(counters) {
                responses
                    .get_or_create(&[("route", route), ("cache", tier.name())])
                    .inc_by(counter.get());
            }
        }
        let scans = Family::<[(&str, &str); 1], Counter>::default();
        for (outcome, counter) in OUTCOME_LABELS.into_iter().zip(&self.scans) {
            scans.get_or_create(&[("outcome", outcome)]).inc_by(counter.get());
        }
        let mut registry = Registry::with_prefix("hotlist");
        registry.register("answers", "Responses, by route and x-cache", responses);
        registry.register("scans", "Scans, by outcome", scans);
        for (name, help, counter) in [
            ("patches", "Live changes that were published", &self.patches),
            ("mysql_queries", "Statements sent to the database", &self.database_queries),
            (
                "shed_connections",
                "Connections rejected at the connection limit",
                &self.shed_connections,
            ),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, help, gauge) in [
            (
                "scan_seconds",
                "The duration of the last scan, including its publication",
                &self.scan_seconds,
            ),
            (
                "rerank_seconds",
                "Patching and ranking the last batch of changes",
                &self.rerank_seconds,
            ),
        ] {
            registry.register(name, help, gauge.clone());
        }
        for (name, help, gauge) in [
            ("scanned_rows", "Rows that the last scan read", &self.scanned_rows),
            ("skipped_rows", "Rows that the last scan could not use", &self.skipped_rows),
            (
                "not_finite_rows",
                "Scores of the last scan that were not finite",
                &self.non_finite_rows,
            ),
            (
                "left_out_categories",
                "Categories that have no lists because of the limits",
                &self.excluded_categories,
            ),
            ("mysql_connections", "Open connections to the database", &self.database_connections),
            (
                "binlog_lag_seconds",
                "The age of the last binlog event when read",
                &self.binlog_lag_seconds,
            ),
            ("http_connections", "Open connections from clients", &self.http_connections),
        ] {
            registry.register(name, help, gauge.clone());
        }
        registry
    }
}
