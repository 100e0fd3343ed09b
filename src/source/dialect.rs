//! The interface to everything that differs between the backends' SQL.

use std::collections::HashMap;
use std::fmt::Write;

use super::column::{Column, ColumnType};
use crate::config::Zone;
use crate::ranking::Millis;

/// Builds the SQL fragments that differ between backends, and interprets their query plans.
/// Implementations are pure: they neither connect nor read a clock.
///
/// A condition must compare the bare column with literals, so that the server can push it into
/// the owner's query and use an index.
pub trait SqlDialect: Sync {
    /// An expression for the database's time in Unix milliseconds, whatever the session's zone.
    fn now_millis_expression(&self) -> &'static str;

    /// A query for the name and the UTC offset of the server's time zone, if it has one.
    fn server_zone_query(&self) -> Option<&'static str>;

    /// The keywords that make a statement return its plan, in the form that
    /// [`Self::parse_plan`] reads.
    fn explain_prefix(&self) -> &'static str;

    /// Returns the name of `column` as a quoted identifier.
    fn quote_column(&self, column: &Column) -> String;

    /// Builds an expression that reads `column` as a number or as text.
    fn build_scalar_expression(&self, column: &Column) -> String;

    /// Builds an expression that reads `column` as a date, independently of the session's zone.
    fn build_date_expression(&self, column: &Column) -> String;

    /// Builds a select list that returns the character set and the collation of `column` as
    /// aggregates, if [`Self::build_id_literals`] needs them.
    fn build_collation_columns(&self, column: &Column) -> Option<String>;

    /// Builds a condition that is true if the date in `column` is at or after `start`. It may also
    /// be true for earlier dates. `zone` is the time zone of dates that store none.
    fn build_min_date_condition(
        &self,
        column: &Column,
        start: Millis,
        zone: Option<Zone>,
    ) -> String;

    /// Builds a condition that is true if `column` is NULL.
    fn build_null_condition(&self, column: &Column) -> String;

    /// Builds a condition that is true if `column`, read as a number, is above zero.
    fn build_positive_condition(&self, column: &Column) -> String;

    /// Builds the comma-separated literals that match `id` in an `IN` list. They hold `id` only as
    /// digits or hex, so it cannot inject SQL. They may match other ids too.
    fn build_id_literals(&self, id: &str, collation: Option<&Collation>) -> String;

    /// Returns a name that the owner's query gave to two of `columns`, if the server allowed that.
    fn find_duplicate_name<'a>(&self, columns: &'a [Column]) -> Option<&'a str>;

    /// If `column_type` cannot be used in `role`, returns what to select instead. `$` in the
    /// result stands for the column's name.
    fn suggest_conversion(&self, role: ColumnRole, column_type: ColumnType)
    -> Option<&'static str>;

    /// Returns the accesses to base tables in a query plan, in the plan's order.
    fn parse_plan(&self, rows: &[PlanRow]) -> Vec<TableAccess>;
}

/// The alias of the subquery that holds the owner's query.
pub const SUBQUERY_ALIAS: &str = "hotlist";

/// The character set and the collation of a text column.
pub struct Collation {
    pub charset: String,
    pub name: String,
}

/// How hotlist interprets the values of a column.
#[derive(Clone, Copy)]
pub enum ColumnRole {
    Id,
    Date,
    Number,
    Text,
}

/// One row of a query plan, as text by column name.
#[derive(Default)]
pub struct PlanRow(pub HashMap<String, String>);

impl PlanRow {
    /// Returns the value of `column_name`, or an empty string if it is NULL or absent.
    pub fn get(&self, column_name: &str) -> &str {
        self.0.get(column_name).map_or("", String::as_str)
    }
}

#[derive(Debug, PartialEq)]
pub struct TableAccess {
    pub table: String,
    /// Whether the whole table is read because no index applies.
    pub lacks_index: bool,
}

/// Encodes `text` as lower-case hex digits.
pub fn encode_hex(text: &str) -> String {
    let mut hex = String::with_capacity(2 * text.len());
    for byte in text.bytes() {
        let _ = write!(hex, "{byte:02x}");
    }
    hex
}

/// Quotes `name` with backticks.
pub fn quote_with_backticks(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
