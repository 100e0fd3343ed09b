//! Generates HTTP load with `wrk`, and measures the server's CPU time, throughput and latency.

use crate::measure::compute_median;
use crate::support::{Process, find_program, pin_to_core};

/// The CPU core to which the server under test is pinned.
pub const SERVER_CORE: usize = 0;
/// The CPU core to which `wrk` is pinned.
pub const CLIENT_CORE: usize = 1;

/// The parameters of one `wrk` run.
#[derive(Clone)]
pub struct LoadTest {
    pub url: String,
    pub headers: Vec<String>,
    pub connection_count: usize,
    pub duration_seconds: u32,
    /// A Lua expression that is evaluated for each request. Its value replaces the path of `url`.
    pub path_expression: Option<String>,
}

/// The measurements from one `wrk` run.
#[derive(Clone, Copy)]
pub struct LoadResult {
    /// The server's user and system CPU time per request, in microseconds.
    pub cpu_micros_per_request: f64,
    pub requests_per_second: f64,
    pub p99_millis: f64,
    /// The number of responses with a status of 400 or above.
    pub error_response_count: f64,
    pub request_count: f64,
}

/// A `wrk` hook that prints the line that [`LoadTest::run`] parses.
const REPORT_SCRIPT: &str = r#"done = function(all, latency)
  local e = all.errors
  print("result", all.requests, all.duration, latency:percentile(99), e.status, e.connect + e.read + e.write + e.timeout)
end"#;

impl LoadTest {
    /// Returns a 2-second test of `url` with 64 connections that accept gzip.
    pub fn new(url: String) -> Self {
        Self {
            url,
            headers: vec!["Accept-Encoding: gzip".into()],
            connection_count: 64,
            duration_seconds: 2,
            path_expression: None,
        }
    }

    /// Adds a request header, given as `Name: value`.
    pub fn with_header(mut self, header: &str) -> Self {
        self.headers.push(header.to_owned());
        self
    }

    /// Runs `wrk` and measures the CPU time that `server` uses meanwhile. Panics on any socket
    /// error.
    pub fn run(&self, server: &Process) -> LoadResult {
        let script = tempfile::NamedTempFile::new().unwrap();
        let request_hook = self.path_expression.as_ref().map(|path_expression| {
            format!(
                "math.randomseed({})\nrequest = function() return wrk.format(nil, {path_expression}) end",
                fastrand::u32(..)
            )
        });
        std::fs::write(&script, format!("{REPORT_SCRIPT}\n{}", request_hook.unwrap_or_default()))
            .unwrap();
        let mut wrk = find_program("wrk");
        wrk.args([
            "-t1",
            &format!("-c{}", self.connection_count),
            &format!("-d{}s", self.duration_seconds),
            "--timeout=10s",
        ]);
        wrk.args(self.headers.iter().flat_map(|header| ["-H", header]))
            .arg("-s")
            .arg(script.path())
            .arg(&self.url);

        let initial_cpu_seconds = read_cpu_seconds(server.pid());
        let output =
            String::from_utf8(pin_to_core(CLIENT_CORE, &wrk).output().unwrap().stdout).unwrap();
        let cpu_seconds = read_cpu_seconds(server.pid()) - initial_cpu_seconds;
        let numbers = output
            .split_once("result")
            .unwrap()
            .1
            .split_whitespace()
            .map(|number| number.parse().unwrap());
        let [request_count, duration_micros, p99_micros, error_response_count, socket_error_count] =
            numbers.collect::<Vec<f64>>()[..]
        else {
            panic!("failed to parse the output of wrk: {output}")
        };
        assert_eq!(socket_error_count, 0.0, "wrk reported socket errors: {output}");
        LoadResult {
            cpu_micros_per_request: cpu_seconds * 1e6 / request_count,
            requests_per_second: request_count * 1e6 / duration_micros,
            p99_millis: p99_micros / 1000.0,
            error_response_count,
            request_count,
        }
    }
}

impl LoadResult {
    /// Combines repeated runs: the median of each rate and latency, and the sum of each count.
    pub fn aggregate(results: &[Self]) -> Self {
        let compute_field_median =
            |get_field: fn(&Self) -> f64| compute_median(results.iter().map(get_field));
        Self {
            cpu_micros_per_request: compute_field_median(|result| result.cpu_micros_per_request),
            requests_per_second: compute_field_median(|result| result.requests_per_second),
            p99_millis: compute_field_median(|result| result.p99_millis),
            error_response_count: results.iter().map(|result| result.error_response_count).sum(),
            request_count: results.iter().map(|result| result.request_count).sum(),
        }
    }

    /// The column titles for the output of [`Self::format_cells`].
    pub const TABLE_COLUMNS: &str = "CPU µs a request | requests a second | p99 ms";

    /// Formats the CPU time, the throughput rounded to hundreds, and the p99 as Markdown table
    /// cells.
    pub fn format_cells(&self) -> String {
        format!(
            "{:.1} | {:.0} | {:.2}",
            self.cpu_micros_per_request,
            (self.requests_per_second / 100.0).round() * 100.0,
            self.p99_millis
        )
    }
}

/// Returns `pid` and the pids of its direct children, because Varnish serves from a child process.
fn list_process_and_children(pid: u32) -> Vec<u32> {
    let children = find_program("pgrep").args(["-P", &pid.to_string()]).output().unwrap().stdout;
    String::from_utf8(children)
        .unwrap()
        .lines()
        .map(|pid| pid.parse().unwrap())
        .chain([pid])
        .collect()
}

/// Returns the total user and system CPU time of process `pid` and its direct children.
fn read_cpu_seconds(pid: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let ticks = list_process_and_children(pid).into_iter().map(|pid| {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
    });
    ticks.sum::<f64>() / TICKS_PER_SECOND
}
