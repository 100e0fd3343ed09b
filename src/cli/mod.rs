//! The command line, with one file for each command.

mod check;
mod demo;
mod explain;
mod migrate;
mod report;
mod seed;
mod serve;
mod warnings;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use tokio::runtime::Builder;

use crate::runtime::cpu_count;
use crate::telemetry::Logs;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct ConfigFile {
    /// The settings. HOTLIST__SECTION__KEY variables override them
    #[arg(long = "config", short = 'c', value_name = "FILE", default_value = "config.toml")]
    path: PathBuf,
}

#[derive(Subcommand)]
enum Command {
    /// Serve generated articles, with likes arriving. Needs nothing installed
    Demo {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
        listen: String,
    },
    /// Run a node
    Serve(ConfigFile),
    /// Run one scan, write nothing, and show the lists and what is wrong
    Check(ConfigFile),
    /// Show an article's inputs, score and rank, or why it is not listed
    Explain {
        #[arg(allow_negative_numbers = true)]
        id: String,
        /// Explain only this board
        #[arg(long)]
        board: Option<String>,
        #[command(flatten)]
        config: ConfigFile,
    },
    /// Create the reference tables, for a site that has none
    Migrate(ConfigFile),
    /// Fill the empty reference tables with generated articles
    Seed {
        /// The number of articles to generate
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
        articles: u64,
        /// Succeed, and add nothing, when the tables hold rows
        #[arg(long)]
        if_empty: bool,
        #[command(flatten)]
        config: ConfigFile,
    },
}

/// Runs the command in the process's arguments, and prints any error to stderr.
pub fn main() -> ExitCode {
    match run_command(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Builds the async runtime, and runs `command` on it.
fn run_command(command: Command) -> Result<()> {
    // Several libraries use rustls, which panics unless a default crypto provider is installed.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // With one CPU, work stealing gains nothing, and the current-thread scheduler is cheaper.
    let mut builder =
        if cpu_count() == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Demo { listen } => demo::run(&listen, Logs::install()).await,
            Command::Serve(config) => serve::run(config.path, Logs::install()).await,
            Command::Check(config) => check::run(&config.path).await,
            Command::Explain { id, board, config } => {
                explain::run(&config.path, &id, board.as_deref()).await
            }
            Command::Migrate(config) => migrate::run(&config.path).await,
            Command::Seed { articles, if_empty, config } => {
                seed::run(&config.path, articles, if_empty).await
            }
        }
    });
    // A hung DNS lookup on the blocking pool must not delay the exit.
    runtime.shutdown_timeout(Duration::from_millis(500));
    result
}
