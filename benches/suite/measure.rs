//! Timing, percentiles and Markdown table output.

use std::time::{Duration, Instant};

use crate::support::Node;

/// Runs `operation` and returns the elapsed wall-clock time in seconds.
pub fn measure_seconds<T>(operation: impl FnOnce() -> T) -> f64 {
    let started_at = Instant::now();
    operation();
    started_at.elapsed().as_secs_f64()
}

/// Polls `condition` until it returns true, and panics after 5 minutes. The interval is 2 ms or
/// 0.5% of the elapsed time, whichever is greater, so the wait itself can be timed.
pub fn poll_until(mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(started_at.elapsed() < Duration::from_mins(5), "polling timed out after 5 minutes");
        std::thread::sleep(Duration::from_millis(2).max(started_at.elapsed() / 200));
    }
}

/// Returns the time from `POST /refresh` until the node serves a newer version, in seconds.
pub fn measure_refresh_seconds(node: &Node) -> f64 {
    let previous_version = node.get_version("limit=1");
    measure_seconds(|| {
        node.post("/refresh", "");
        poll_until(|| node.get_version("limit=1") > previous_version);
    })
}

/// Returns the value whose rank is nearest to `percent`, from 0 to 100, without interpolation.
pub fn compute_percentile(values: impl IntoIterator<Item = f64>, percent: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * percent / 100.0).round() as usize]
}

pub fn compute_median(values: impl IntoIterator<Item = f64>) -> f64 {
    compute_percentile(values, 50.0)
}

/// Prints the header of a Markdown table. `columns` contains the column titles, separated by `|`.
pub fn print_table_header(columns: &str) {
    println!("\n| {columns} |\n{}|", "|---".repeat(columns.split('|').count()));
}
