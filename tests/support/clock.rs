//! Wall-clock time in milliseconds, the unit of `published_at` and of list versions.

/// One hour in milliseconds.
pub const HOUR: i64 = 3_600_000;

/// Returns the current time in milliseconds since the Unix epoch.
pub fn unix_time_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
