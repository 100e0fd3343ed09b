//! The variables that a formula can use.

use crate::ranking::time::{HOUR, Millis};

/// A value in a formula that depends on the row being scored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Variable {
    /// `age_hours`: the time since publication, in fractional hours.
    AgeHours,
    /// `published_at`: the publication time, in seconds since the Unix epoch.
    PublishedAt,
    /// A column of `articles.query`, by its index in the list of inputs that all boards share.
    Input(usize),
}

impl Variable {
    /// Returns the variable's value at `now` for a row with this publication time and these inputs.
    pub fn evaluate(self, published_at: Millis, inputs: &[f64], now: Millis) -> f64 {
        match self {
            Self::AgeHours => (now - published_at) as f64 / HOUR as f64,
            Self::PublishedAt => published_at as f64 / 1000.0,
            Self::Input(index) => inputs[index],
        }
    }
}
