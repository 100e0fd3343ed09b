//! Reads the settings and parses them into types, so that no invalid value exists past this module.

mod articles;
mod database;
mod file;
mod fingerprint;
#[cfg(test)]
pub(crate) mod fixture;
mod redis;
mod schedule;
mod statement;
mod urls;
mod validated;
mod values;
mod zone;

pub use self::articles::{Articles, is_valid_board_name};
pub use self::database::{Backend, Database};
pub use self::redis::{Redis, Topology};
pub use self::schedule::Schedule;
pub use self::validated::{Cards, Config, Cors, Export};
pub use self::zone::Zone;
