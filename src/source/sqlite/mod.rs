//! SQLite.

pub mod dialect;
pub mod driver;
