//! hotlist ranks a site's articles from its own database, and serves the lists through any outage.
//!
//! The supported interfaces are the commands, the settings and the HTTP routes. This library
//! exists for the binary, the tests and the benchmarks. `docs/architecture.md` is its map.
//!
//! The modules are listed in layers. A module imports only from the layers after its own.

pub mod cli;

mod app;

mod http;

mod service;

mod export;
mod ranker;

mod cluster;

mod cards;
mod snapshot;

mod source;

pub mod redis_store;
mod reference_schema;

pub mod render;

pub mod config;

pub mod ranking;

mod resilience;
mod runtime;
pub mod telemetry;

#[cfg(test)]
mod test_support;
