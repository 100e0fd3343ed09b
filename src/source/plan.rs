//! Uses the server's query plan to find missing indexes.

use super::connection::Connection;
use super::dialect::{PlanRow, SqlDialect};
use super::error::SourceError;

/// Returns the tables that `sql` would read whole because no index applies.
///
/// `expects_full_scan` says that `sql` has no window, so that reading its first table whole is
/// correct, and is not reported.
pub async fn find_unindexed_tables(
    connection: &mut Connection,
    dialect: &dyn SqlDialect,
    sql: &str,
    expects_full_scan: bool,
) -> Result<Vec<String>, SourceError> {
    let sql = format!("{} {sql}", dialect.explain_prefix());
    let rows = connection.query_all(&sql, |row| PlanRow(row.to_text_by_name())).await?;
    let mut tables = Vec::new();
    for access in dialect.parse_plan(&rows).into_iter().skip(expects_full_scan.into()) {
        if access.lacks_index && !tables.contains(&access.table) {
            tables.push(access.table);
        }
    }
    Ok(tables)
}
