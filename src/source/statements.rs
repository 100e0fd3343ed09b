//! Builds every statement that wraps the owner's query. The `SqlDialect` supplies the fragments
//! that differ between backends.

use super::column::ColumnType;
use super::dialect::SUBQUERY_ALIAS;
use super::schema::Schema;
use crate::config::Articles;
use crate::ranking::Millis;
use crate::ranking::excerpt::MAX_CONTENT_BYTES;
use crate::ranking::id::Id;

/// Builds a query for all columns of the owner's query, filtered by a board's `where` if given.
pub fn build_select_all(articles: &Articles, condition: Option<&str>) -> String {
    build_select(articles, "*", condition.map(parenthesize))
}

/// Builds a query for the id column's character set and collation, if the dialect needs them.
pub fn build_id_collation_query(schema: &Schema) -> Option<String> {
    let columns = schema.dialect().build_collation_columns(&schema.id)?;
    Some(build_select(&schema.config.articles, &columns, Some("FALSE".into())))
}

/// Builds a query for the id of every article.
pub fn build_id_query(schema: &Schema) -> String {
    let id = schema.dialect().build_scalar_expression(&schema.id);
    build_select(&schema.config.articles, &id, None)
}

/// Builds a query for the ranking columns of every row that a board could list at `now` or later.
pub fn build_scan_query(schema: &Schema, now: Millis) -> String {
    let articles = &schema.config.articles;
    let board_conditions = articles.boards.iter().map(|board| {
        let window =
            board.window.map(|_| build_window_condition(schema, board.compute_window_start(now)));
        let terms: Vec<_> =
            window.into_iter().chain(board.condition.as_deref().map(parenthesize)).collect();
        (!terms.is_empty()).then(|| terms.join(" AND "))
    });
    // If any board has no condition, the scan has none.
    let condition = board_conditions.collect::<Option<Vec<_>>>().map(|mut conditions| {
        conditions.sort();
        conditions.dedup();
        conditions.join(" OR ")
    });
    build_select(articles, &build_ranking_columns(schema).join(", "), condition)
}

/// Builds a query for the rows of `ids`. It returns the ranking columns, then the card's columns,
/// then the database's time. Each id must pass [`Schema::is_id_in_range`].
pub fn build_lookup_query(schema: &Schema, ids: &[Id]) -> String {
    let dialect = schema.dialect();
    let mut columns = build_ranking_columns(schema);
    columns.push(dialect.build_scalar_expression(&schema.title));
    if let Some(content) = &schema.content {
        // One character more than is used, to tell whether the content was truncated.
        let length = MAX_CONTENT_BYTES + 1;
        columns.push(format!("SUBSTR({}, 1, {length})", dialect.quote_column(content)));
    }
    columns.extend(schema.fields.iter().map(|field| match field.column_type {
        ColumnType::Timestamp => dialect.build_date_expression(field),
        _ => dialect.build_scalar_expression(field),
    }));
    columns.push(dialect.now_millis_expression().to_owned());
    let collation = schema.id_collation.as_ref();
    let literals: Vec<_> = ids.iter().map(|id| dialect.build_id_literals(id, collation)).collect();
    let condition = format!("{} IN ({})", dialect.quote_column(&schema.id), literals.join(", "));
    build_select(&schema.config.articles, &columns.join(", "), Some(condition))
}

fn build_select(articles: &Articles, columns: &str, condition: Option<String>) -> String {
    let subquery = parenthesize(&articles.query);
    let where_clause = condition.map_or_default(|condition| format!(" WHERE {condition}"));
    format!("SELECT {columns} FROM {subquery} AS {SUBQUERY_ALIAS}{where_clause}")
}

/// Builds the expressions that ranking needs, in the order in which `RowDecoder` reads them.
fn build_ranking_columns(schema: &Schema) -> Vec<String> {
    let dialect = schema.dialect();
    let scalars =
        schema.category.iter().chain(&schema.author).chain(&schema.pin).chain(&schema.inputs);
    let conditions = schema.config.articles.boards.iter().flat_map(|board| &board.condition);
    [
        dialect.build_scalar_expression(&schema.id),
        dialect.build_date_expression(&schema.published_at),
    ]
    .into_iter()
    .chain(scalars.map(|column| dialect.build_scalar_expression(column)))
    .chain(conditions.map(|condition| format!("{} IS TRUE", parenthesize(condition))))
    .collect()
}

/// Builds a condition for rows that are dated at or after `window_start`, are pinned, or have no
/// date. The last kind is read so that it is counted as skipped. The condition may match older
/// rows too, since ranking applies the exact window.
fn build_window_condition(schema: &Schema, window_start: Millis) -> String {
    let (dialect, date) = (schema.dialect(), &schema.published_at);
    let mut terms = vec![
        dialect.build_min_date_condition(date, window_start, schema.config.articles.time_zone),
        dialect.build_null_condition(date),
    ];
    terms.extend(schema.pin.iter().map(|pin| dialect.build_positive_condition(pin)));
    format!("({})", terms.join(" OR "))
}

/// Puts the owner's `sql` in parentheses on separate lines, so that a line comment in it cannot
/// hide the closing one.
fn parenthesize(sql: &str) -> String {
    format!("(\n{sql}\n)")
}
