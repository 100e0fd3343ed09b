//! The SQL of SQLite, where a column has no fixed type and each value may have another.

use crate::config::Zone;
use crate::ranking::{HOUR, Millis, id};
use crate::source::column::{Column, ColumnType};
use crate::source::dialect::{
    Collation, ColumnRole, PlanRow, SUBQUERY_ALIAS, SqlDialect, TableAccess, encode_hex,
    quote_with_backticks,
};
use crate::source::value::MIN_UNIX_MILLIS;

/// Added to a window on ISO 8601 text, which may have any UTC offset.
const UTC_OFFSET_MARGIN: Millis = 48 * HOUR;

pub struct SqliteDialect;

impl SqlDialect for SqliteDialect {
    fn now_millis_expression(&self) -> &'static str {
        "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)"
    }

    fn server_zone_query(&self) -> Option<&'static str> {
        None
    }

    fn explain_prefix(&self) -> &'static str {
        "EXPLAIN QUERY PLAN"
    }

    fn quote_column(&self, column: &Column) -> String {
        // SQLite would read an unknown name in double quotes as a string.
        quote_with_backticks(&column.name)
    }

    fn build_scalar_expression(&self, column: &Column) -> String {
        self.quote_column(column)
    }

    fn build_date_expression(&self, column: &Column) -> String {
        self.quote_column(column)
    }

    fn build_collation_columns(&self, _column: &Column) -> Option<String> {
        None
    }

    fn build_min_date_condition(
        &self,
        column: &Column,
        start: Millis,
        zone: Option<Zone>,
    ) -> String {
        let name = self.quote_column(column);
        let start_seconds = start.div_euclid(1000);
        let start_day = zone.unwrap_or_default().to_local(start - UTC_OFFSET_MARGIN).format("%F");
        // One range each for Unix seconds, Unix milliseconds and ISO 8601 text. Any text sorts
        // after any number, and SQLite uses an index only if each range has both bounds.
        format!(
            "{name} >= {start_seconds} AND {name} < {MIN_UNIX_MILLIS} \
             OR {name} >= {start} AND {name} < 999999999999999 \
             OR {name} BETWEEN '{start_day}' AND ':'"
        )
    }

    fn build_null_condition(&self, column: &Column) -> String {
        // On a NOT NULL column, SQLite folds a plain `IS NULL` into a term that no index serves.
        format!("{} IS (SELECT NULL)", self.quote_column(column))
    }

    fn build_positive_condition(&self, column: &Column) -> String {
        format!("{} + 0 > 0", self.quote_column(column))
    }

    fn build_id_literals(&self, id: &str, _collation: Option<&Collation>) -> String {
        // The id may be stored as an integer, as text or as a blob.
        let integer = if id::is_canonical_integer(id) { id } else { "NULL" };
        let hex = encode_hex(id);
        format!("{integer}, CAST(X'{hex}' AS TEXT), X'{hex}'")
    }

    fn find_duplicate_name<'a>(&self, columns: &'a [Column]) -> Option<&'a str> {
        // SQLite renames the second column of a subquery that is called `name` to `name:1`.
        columns.iter().find_map(|column| column.name.strip_suffix(":1"))
    }

    fn suggest_conversion(&self, _role: ColumnRole, _type: ColumnType) -> Option<&'static str> {
        // Types are known only for values, so they are checked as rows are read.
        None
    }

    fn parse_plan(&self, rows: &[PlanRow]) -> Vec<TableAccess> {
        let mut subqueries = vec![SUBQUERY_ALIAS];
        let mut accesses = Vec::new();
        for row in rows {
            let (operation, operand) = row.get("detail").split_once(' ').unwrap_or_default();
            let table = operand.split(' ').next().unwrap_or_default();
            match operation {
                "MATERIALIZE" | "CO-ROUTINE" => subqueries.push(table),
                "SCAN" | "SEARCH" if operand != "CONSTANT ROW" && !subqueries.contains(&table) => {
                    // An automatic index is built from a full scan for each statement.
                    let lacks_index = operation == "SCAN" || operand.contains("AUTOMATIC");
                    accesses.push(TableAccess { table: table.to_owned(), lacks_index });
                }
                _ => {}
            }
        }
        accesses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn id_literals_hold_only_digits_or_hex() {
        let build_literals = |id| SqliteDialect.build_id_literals(id, None);
        assert_eq!(build_literals("7"), "7, CAST(X'37' AS TEXT), X'37'");
        assert_eq!(build_literals("')"), "NULL, CAST(X'2729' AS TEXT), X'2729'");
    }

    #[test]
    fn plan_has_base_tables_and_no_subqueries() {
        let rows = [
            "MATERIALIZE totals",
            "SCAN likes",
            "SCAN CONSTANT ROW",
            "SEARCH posts USING INTEGER PRIMARY KEY (rowid=?)",
            "SEARCH tags USING AUTOMATIC COVERING INDEX (post_id=?)",
            "SCAN totals",
            "SCAN hotlist",
        ];
        let rows = rows.map(|detail| PlanRow([("detail".to_owned(), detail.to_owned())].into()));
        let expected = [("likes", true), ("posts", false), ("tags", true)]
            .map(|(table, lacks_index)| TableAccess { table: table.to_owned(), lacks_index });
        assert_eq!(SqliteDialect.parse_plan(&rows), expected);
    }
}
