//! The unit of timestamps and durations in ranking.

/// A timestamp in milliseconds since the Unix epoch, or a duration in milliseconds.
pub type Millis = i64;

/// One hour, in milliseconds.
pub const HOUR: Millis = 3_600_000;
