//! The integration tests, compiled into one binary so that they share a MySQL server. Most of them
//! run the `hotlist` binary against real MySQL and Redis servers.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod api_contract;
mod architecture;
mod binlog;
mod cards;
mod columns;
mod commands;
mod disk;
mod export;
mod handover;
mod http;
mod lease;
mod live;
mod outages;
mod ranking;
mod recipes;
mod reloads;
mod settings;
mod stored;
mod topologies;
