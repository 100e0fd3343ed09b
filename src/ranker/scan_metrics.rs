//! Reports a published scan in the metrics and the log.

use std::time::Duration;

use crate::ranking::limits::{MAX_CATEGORIES, MAX_ITEMS};
use crate::ranking::state::RankingState;
use crate::source::ScanStats;
use crate::telemetry::{Metrics, ScanOutcome};

/// Counts a published scan, and updates the gauges that describe it. Skipped rows and excluded
/// categories are logged only if the previous scan had none.
pub fn record_scan_metrics(
    metrics: &Metrics,
    ranking: &RankingState,
    stats: &ScanStats,
    duration: Duration,
) {
    let ScanStats { row_count, skipped_row_count, .. } = *stats;
    let excluded_count = ranking.excluded_categories.len();
    metrics.count_scan(ScanOutcome::Published);
    metrics.scan_seconds.set(duration.as_secs_f64());
    metrics.scanned_rows.set(row_count as i64);
    metrics.non_finite_rows.set(ranking.non_finite_counts.iter().sum::<usize>() as i64);
    let ms = duration.as_millis() as u64;
    tracing::info!(rows = row_count, skipped = skipped_row_count, ms, "published a scan");
    if metrics.skipped_rows.set(skipped_row_count as i64) == 0 && skipped_row_count > 0 {
        tracing::warn!("{skipped_row_count} rows cannot be ranked; `hotlist check` shows which");
    }
    if metrics.excluded_categories.set(excluded_count as i64) == 0 && excluded_count > 0 {
        tracing::warn!(
            "the {excluded_count} smallest categories have no lists: the limits are \
             {MAX_CATEGORIES} categories and {MAX_ITEMS} items in all lists"
        );
    }
}
