//! Helpers shared by the integration tests and the benchmarks. They run real MySQL, Redis and
//! `hotlist` processes on loopback ports.

// The tests and the benchmarks each use only a subset of these helpers.
#![allow(dead_code, unused_imports)]

mod assertions;
pub mod chaos;
mod cli;
mod clock;
mod cluster;
mod credentials;
mod database;
mod fault_proxy;
mod http_client;
mod mysql;
mod node;
mod process;
mod query_delay;
mod redis;
mod reference_schema;
mod settings;
mod tls;
mod wait;

pub use self::assertions::assert_contains_all;
pub use self::cli::{CliOutput, run_cli};
pub use self::clock::{HOUR, unix_time_millis};
pub use self::cluster::{get_roles, wait_for_fresh_lists, wait_for_holder};
pub use self::credentials::{ADMIN_TOKEN, PASSWORD};
pub use self::database::Database;
pub use self::fault_proxy::FaultProxy;
pub use self::http_client::{HttpClient, Response};
pub use self::mysql::MysqlServer;
pub use self::node::Node;
pub use self::process::{Process, find_free_port, find_program, pin_to_core};
pub use self::query_delay::{
    set_query_delay, settings_with_query_delay, start_slow_scan, wait_for_sleeping_query,
};
pub use self::redis::RedisServer;
pub use self::settings::{ARTICLES_QUERY, Settings};
pub use self::tls::generate_certificates;
pub use self::wait::wait_for;
