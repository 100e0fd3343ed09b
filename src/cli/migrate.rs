//! `hotlist migrate`: creates the reference tables.

use std::path::Path;

use anyhow::{Context, Result};

use crate::config::Config;
use crate::reference_schema::ReferenceDatabase;

pub async fn run(config_path: &Path) -> Result<()> {
    let database = Config::load(config_path)?.database;
    let created_tables = ReferenceDatabase::connect(&database)
        .await?
        .migrate()
        .await
        .context(database.to_string())?;
    match created_tables.as_slice() {
        [] => println!("{database} already has the reference tables."),
        tables => println!("Created {} in {database}.", tables.join(" and ")),
    }
    Ok(())
}
