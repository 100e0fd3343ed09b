//! `hotlist serve`: runs a node until it receives SIGTERM or SIGINT.

use std::path::PathBuf;

use anyhow::Result;

use crate::app::App;
use crate::config::Config;
use crate::telemetry::Logs;

pub async fn run(config_path: PathBuf, logs: Logs) -> Result<()> {
    App::start(Config::load(&config_path)?, Some(config_path), logs).await?.run().await
}
