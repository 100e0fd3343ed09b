//! `hotlist demo`: serves the shipped config from a temporary SQLite file, and simulates likes.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::app::App;
use crate::cluster::{Event, EventPublisher};
use crate::config::Config;
use crate::reference_schema::ReferenceDatabase;
use crate::source::get_dialect;
use crate::telemetry::Logs;

const ARTICLE_COUNT: u64 = 5000;
/// Only this many of the newest articles get likes.
const TRENDING_ARTICLE_COUNT: u64 = 120;
const LIKE_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(listen_address: &str, logs: Logs) -> Result<()> {
    let directory = tempfile::Builder::new()
        .prefix("hotlist-demo-")
        .tempdir()
        .context("cannot create a temporary directory")?;
    let overrides = [
        ("database.url", "sqlite://demo.db"),
        ("http.listen", listen_address),
        ("http.cors_origins", "*"),
        ("http.cache_control", "no-cache"),
        ("boards.most-read.score", "views"),
        ("ranking.default_board", "hot"),
    ];
    let config = Config::parse(include_str!("../../config.toml"), directory.path(), &overrides)?;
    let mut database = ReferenceDatabase::connect(&config.database).await?;
    database.migrate().await?;
    let now_expression = get_dialect(config.database.backend()).now_millis_expression();
    database.seed(ARTICLE_COUNT, now_expression, |_| {}).await?;

    let app = App::start(Config { admin_listen: None, ..config }, None, logs).await?;
    println!(
        "Open http://{0}/ or fetch http://{0}/ranking. Ctrl-C stops the demo.",
        app.public_address
    );
    tokio::select! {
        result = simulate_likes(database, app.get_event_publisher()) => result,
        result = app.run() => result,
    }
}

/// Adds likes to random articles forever, and publishes their ids as live changes.
async fn simulate_likes(mut database: ReferenceDatabase, events: EventPublisher) -> Result<()> {
    loop {
        tokio::time::sleep(LIKE_INTERVAL).await;
        let ids = [(); 8].map(|()| ARTICLE_COUNT - fastrand::u64(..TRENDING_ARTICLE_COUNT));
        for id in ids {
            database.add_likes(id, fastrand::u64(1..=5).pow(2)).await?;
        }
        events.publish(Event::Changed(ids.map(|id| id.to_string().into()).into())).await;
    }
}
