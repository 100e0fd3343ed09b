//! The SQL of MySQL and MariaDB.

use crate::config::Zone;
use crate::ranking::{HOUR, Millis, id};
use crate::source::column::{Column, ColumnType};
use crate::source::dialect::{
    Collation, ColumnRole, PlanRow, SqlDialect, TableAccess, encode_hex, quote_with_backticks,
};
use crate::source::value::MIN_UNIX_MILLIS;

/// Added to a window on a date column, to cover a daylight saving change.
const ZONE_CHANGE_MARGIN: Millis = 2 * HOUR;
/// Reading a joined table of up to this many rows whole is cheap, so it needs no index.
const MAX_SMALL_TABLE_ROWS: f64 = 100.0;

pub struct MySqlDialect;

impl SqlDialect for MySqlDialect {
    fn now_millis_expression(&self) -> &'static str {
        "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000"
    }

    fn server_zone_query(&self) -> Option<&'static str> {
        Some(
            "SELECT IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone), \
             CONCAT(IF(NOW() < UTC_TIMESTAMP(), '', '+'), \
             TIME_FORMAT(TIMEDIFF(NOW(), UTC_TIMESTAMP()), '%H:%i'))",
        )
    }

    fn explain_prefix(&self) -> &'static str {
        "EXPLAIN FORMAT=TRADITIONAL"
    }

    fn quote_column(&self, column: &Column) -> String {
        quote_with_backticks(&column.name)
    }

    fn build_scalar_expression(&self, column: &Column) -> String {
        let name = self.quote_column(column);
        match column.column_type {
            // A BIT that is the result of an expression may arrive either as digits or as bits.
            ColumnType::Bit => format!("CAST({name} + 0 AS UNSIGNED)"),
            ColumnType::Timestamp | ColumnType::LocalTime | ColumnType::TimeOfDay => {
                format!("CAST({name} AS CHAR)")
            }
            _ => name,
        }
    }

    fn build_date_expression(&self, column: &Column) -> String {
        let name = self.quote_column(column);
        match column.column_type {
            // A bare TIMESTAMP arrives in the session's zone, where one hour a year is ambiguous.
            ColumnType::Timestamp => format!("UNIX_TIMESTAMP({name})"),
            _ => name,
        }
    }

    fn build_collation_columns(&self, column: &Column) -> Option<String> {
        let name = self.quote_column(column);
        (column.column_type == ColumnType::Text)
            .then(|| format!("CHARSET(MAX({name})), COLLATION(MAX({name}))"))
    }

    fn build_min_date_condition(
        &self,
        column: &Column,
        start: Millis,
        zone: Option<Zone>,
    ) -> String {
        let name = self.quote_column(column);
        match column.column_type {
            // FROM_UNIXTIME returns NULL for a time before 1970.
            ColumnType::Timestamp if start < 48 * HOUR => "TRUE".to_owned(),
            ColumnType::Timestamp => {
                format!("{name} >= FROM_UNIXTIME({})", (start - ZONE_CHANGE_MARGIN) / 1000)
            }
            ColumnType::LocalTime => {
                let local_start = zone.unwrap_or_default().to_local(start - ZONE_CHANGE_MARGIN);
                format!("{name} >= '{}'", local_start.format("%F %T"))
            }
            // A Unix time, in either seconds or milliseconds.
            _ => {
                let seconds = start.div_euclid(1000);
                format!("{name} >= {seconds} AND {name} < {MIN_UNIX_MILLIS} OR {name} >= {start}")
            }
        }
    }

    fn build_null_condition(&self, column: &Column) -> String {
        format!("{} IS NULL", self.quote_column(column))
    }

    fn build_positive_condition(&self, column: &Column) -> String {
        let name = self.quote_column(column);
        match column.column_type {
            // Without CONCAT, an ENUM would be converted to its index rather than its text.
            ColumnType::Text => format!("CONCAT({name}) + 0 > 0"),
            _ => format!("{name} > 0"),
        }
    }

    fn build_id_literals(&self, id: &str, collation: Option<&Collation>) -> String {
        match collation {
            Some(Collation { charset, .. }) if charset == "binary" => {
                format!("X'{}'", encode_hex(id))
            }
            // Without the conversion, an emoji against a latin1 column would fail the whole batch.
            Some(Collation { charset, name }) => {
                format!("CONVERT(_utf8mb4 X'{}' USING {charset}) COLLATE {name}", encode_hex(id))
            }
            None if id::is_canonical_integer(id) => id.to_owned(),
            None => "NULL".to_owned(),
        }
    }

    fn find_duplicate_name<'a>(&self, _columns: &'a [Column]) -> Option<&'a str> {
        // The server rejects a subquery that has a duplicate column name.
        None
    }

    fn suggest_conversion(
        &self,
        role: ColumnRole,
        column_type: ColumnType,
    ) -> Option<&'static str> {
        use ColumnType::{Bit, LocalTime, Opaque, Text, TimeOfDay, Timestamp, Year};
        Some(match (role, column_type) {
            (ColumnRole::Id, Timestamp | LocalTime | TimeOfDay | Opaque) => "CAST(… AS CHAR) AS $",
            (ColumnRole::Date, Text | Bit | Year | TimeOfDay | Opaque) => {
                "CAST(… AS DATETIME) AS $, or CAST(… AS SIGNED) AS $ for a Unix time"
            }
            (ColumnRole::Number, Timestamp | LocalTime) => {
                "a number, such as UNIX_TIMESTAMP(…) AS $"
            }
            (ColumnRole::Number, TimeOfDay | Opaque) => "a number, such as TIME_TO_SEC(…) AS $",
            (ColumnRole::Text, Opaque) => "text, such as ST_AsText(…) AS $",
            _ => return None,
        })
    }

    fn parse_plan(&self, rows: &[PlanRow]) -> Vec<TableAccess> {
        // A derived table or a union has a name like `<derived2>`.
        let is_base_table = |table: &str| !table.is_empty() && !table.starts_with('<');
        let base_table_rows = rows.iter().filter(|row| is_base_table(row.get("table")));
        let accesses = base_table_rows.enumerate().map(|(index, row)| {
            let is_full_scan = ["ALL", "index"].contains(&row.get("type"));
            // If an index is possible, a full scan is the optimizer's choice.
            let has_possible_index = !row.get("possible_keys").is_empty();
            let is_large =
                row.get("rows").parse().is_ok_and(|count: f64| count > MAX_SMALL_TABLE_ROWS);
            let lacks_index = is_full_scan && !has_possible_index && (index == 0 || is_large);
            TableAccess { table: row.get("table").to_owned(), lacks_index }
        });
        accesses.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn id_literals_hold_only_digits_or_hex() {
        let build_literals = |id, charset: Option<&str>| {
            let collation = charset.map(|charset| Collation {
                charset: charset.into(),
                name: format!("{charset}_bin"),
            });
            MySqlDialect.build_id_literals(id, collation.as_ref())
        };
        assert_eq!(build_literals("-7", None), "-7");
        assert_eq!(build_literals("1) OR (1", None), "NULL");
        assert_eq!(build_literals("')", Some("binary")), "X'2729'");
        assert_eq!(
            build_literals("')", Some("latin1")),
            "CONVERT(_utf8mb4 X'2729' USING latin1) COLLATE latin1_bin"
        );
    }

    #[test]
    fn only_unindexed_first_or_large_tables_lack_an_index() {
        let rows = [
            ["<derived2>", "ALL", "", "5000"],
            ["first", "ALL", "", "1"],
            ["small", "ALL", "", "100"],
            ["large", "index", "", "101"],
            ["has_index", "ALL", "PRIMARY", "5000"],
        ];
        let rows = rows.map(|values| {
            let names = ["table", "type", "possible_keys", "rows"].map(str::to_owned);
            PlanRow(names.into_iter().zip(values.map(str::to_owned)).collect())
        });
        let accesses = MySqlDialect.parse_plan(&rows);
        let unindexed = accesses.iter().filter(|access| access.lacks_index);
        assert_eq!(unindexed.map(|access| &access.table).collect::<Vec<_>>(), ["first", "large"]);
    }
}
