//! Queries the server for the [`Schema`] of the owner's query.

use std::sync::Arc;

use super::column::ColumnType;
use super::connection::Connection;
use super::dialect::Collation;
use super::error::SourceError;
use super::schema::{Schema, new_missing_zone_error};
use super::statements::{build_id_collation_query, build_select_all};
use crate::config::Config;

/// Reads the columns of the owner's query, and validates them and each board's `where` against
/// `config`. It reads no article.
pub async fn describe_query(
    connection: &mut Connection,
    config: &Arc<Config>,
) -> Result<Schema, SourceError> {
    let articles = &config.articles;
    let columns = connection.describe_columns(&build_select_all(articles, None)).await;
    let columns = columns.map_err(|error| error.with_setting_name("articles.query"))?;
    let mut schema = Schema::from_columns(columns, config).map_err(SourceError::InvalidQuery)?;

    if schema.published_at.column_type == ColumnType::LocalTime && articles.time_zone.is_none() {
        let sql = schema.dialect().server_zone_query();
        let hint = query_text_pair(connection, sql).await?.map_or_default(|(name, offset)| {
            format!(" The server's own zone is {name} ({offset}).")
        });
        let description = format!("a {}", schema.published_at.type_name);
        return Err(new_missing_zone_error(&description, &hint));
    }
    for board in articles.boards.iter().filter(|board| board.condition.is_some()) {
        let sql = build_select_all(articles, board.condition.as_deref());
        let columns = connection.describe_columns(&sql).await;
        columns
            .map_err(|error| error.with_setting_name(&format!("boards.{}.where", board.name)))?;
    }
    let sql = build_id_collation_query(&schema);
    let collation = query_text_pair(connection, sql.as_deref()).await?;
    schema.id_collation = collation.map(|(charset, name)| Collation { charset, name });
    Ok(schema)
}

/// Runs `sql`, if there is any, and returns the two columns of its only row as text.
async fn query_text_pair(
    connection: &mut Connection,
    sql: Option<&str>,
) -> Result<Option<(String, String)>, SourceError> {
    let Some(sql) = sql else { return Ok(None) };
    let rows =
        connection.query_all(sql, |row| (row.get(0).to_text(), row.get(1).to_text())).await?;
    Ok(rows.into_iter().next())
}
