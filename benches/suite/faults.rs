//! The `faults` benchmark: a ten-minute chaos run that also checks latency, recovery time and
//! resource leaks.

use std::time::Duration;

use crate::measure::{compute_median, compute_percentile, print_table_header};
use crate::support::chaos;

/// Runs the chaos test with the seed in `HOTLIST_BENCH_SEED`, prints the report and checks it.
pub fn run() {
    let seed = std::env::var("HOTLIST_BENCH_SEED").map_or(1, |seed| seed.parse().unwrap());
    let report = chaos::run(seed, Duration::from_mins(10));
    let p99_millis = compute_percentile(report.redis_hung_latencies_millis.clone(), 99.0);
    let max_recovery_seconds = compute_percentile(report.recovery_seconds.clone(), 100.0);
    // Compare the second quarter of the run with the last, because the first includes the warm-up.
    let compute_quarter_median = |index: usize, get_field: fn(&(f64, f64)) -> f64| {
        compute_median(
            report
                .resource_samples
                .chunks(report.resource_samples.len().div_ceil(4))
                .nth(index)
                .unwrap()
                .iter()
                .map(get_field),
        )
    };
    let [memory_megabytes, open_file_counts] =
        [|sample: &(f64, f64)| sample.0, |sample: &(f64, f64)| sample.1]
            .map(|get_field| [1, 3].map(|index| compute_quarter_median(index, get_field)));

    print_table_header(&format!("seed {seed} | result"));
    println!("| faults | {} in {} rounds |", report.fault_count, report.recovery_seconds.len());
    println!(
        "| requests, and those that failed | {}, {} |",
        report.request_count,
        report.failed_requests.len()
    );
    println!("| versions that went back | {} |", report.version_regressions.len());
    println!(
        "| takedowns, and those that came back | {}, {} |",
        report.takedown_count, report.reappearance_count
    );
    println!(
        "| p99 with Redis hung | {p99_millis:.2} ms, of {} requests |",
        report.redis_hung_latencies_millis.len()
    );
    println!(
        "| fresh lists on every node after a fault | median {:.1} s, worst {max_recovery_seconds:.1} s |",
        compute_median(report.recovery_seconds.clone())
    );
    println!(
        "| one node's memory, second quarter and last | {:.0} MB, {:.0} MB |",
        memory_megabytes[0], memory_megabytes[1]
    );
    println!("| its open files | {}, {} |", open_file_counts[0], open_file_counts[1]);

    report.assert_no_failures();
    assert!(
        p99_millis < 5.0 && max_recovery_seconds < 20.0,
        "p99 latency ({p99_millis} ms) or recovery time ({max_recovery_seconds} s) exceeds its limit"
    );
    assert!(
        memory_megabytes[1] < memory_megabytes[0] * 1.25
            && open_file_counts[1] <= open_file_counts[0] + 8.0,
        "resource leak: memory {memory_megabytes:?} MB, open files {open_file_counts:?}"
    );
}
