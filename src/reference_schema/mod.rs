//! The reference tables, for a site that has none. This is the only code that writes to a database.

mod database;
mod sample;
mod tables;

pub use self::database::ReferenceDatabase;
