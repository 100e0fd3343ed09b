//! `hotlist seed`: fills the empty reference tables with generated articles.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::config::Config;
use crate::reference_schema::ReferenceDatabase;
use crate::source::get_dialect;

/// Inserts `article_count` articles. If the tables hold rows, it fails, unless `if_empty` is set.
pub async fn run(config_path: &Path, article_count: u64, if_empty: bool) -> Result<()> {
    let database = Config::load(config_path)?.database;
    let mut connection = ReferenceDatabase::connect(&database).await?;
    if !connection.is_empty().await.context(database.to_string())? {
        ensure!(
            if_empty,
            "`articles` or `interactives` in {database} holds rows, and seed fills only empty tables"
        );
        println!("{database} already holds articles.");
        return Ok(());
    }
    let style =
        ProgressStyle::with_template("{bar:40} {human_pos}/{human_len} articles, {eta} left")?;
    let bar = ProgressBar::new(article_count).with_style(style);
    let now_expression = get_dialect(database.backend()).now_millis_expression();
    let result =
        connection.seed(article_count, now_expression, |count| bar.set_position(count)).await;
    bar.finish_and_clear();
    result.context(database.to_string())?;
    println!("Added {article_count} articles to {database} in {:.1?}.", bar.elapsed());
    Ok(())
}
