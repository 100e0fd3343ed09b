//! A table in `live.binlog`, and how to extract article ids from its row events.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use mysql_async::binlog::events::{RowsEventData, TableMapEvent};
use mysql_async::binlog::value::BinlogValue;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};

use super::server::ServerInfo;
use crate::ranking::id::Id;
use crate::source::column::get_integer_range;
use crate::source::value;

pub struct FollowedTable {
    pub database_name: String,
    name: String,
    /// The index of the id column. Row events identify columns by index, not by name.
    column_index: usize,
    id_encoding: IdEncoding,
}

/// How row events encode the id column.
enum IdEncoding {
    /// Holds the column's range. An event may omit signedness, so values are wrapped into it.
    Integer(Range<i128>),
    Decimal,
    Utf8,
    /// Text in the column's own character set, which agrees with UTF-8 on ASCII.
    Ascii,
}

const COLUMN_QUERY: &str = "SELECT table_schema, table_name, ordinal_position, data_type, column_type, \
    character_set_name, column_key FROM information_schema.columns \
    WHERE table_schema = COALESCE(?, DATABASE()) AND LOWER(table_name) = LOWER(?) \
    AND LOWER(column_name) = LOWER(?) ORDER BY BINARY table_name = ? DESC";

type ColumnRow = (String, String, usize, String, String, Option<String>, String);

impl FollowedTable {
    /// Looks up `column` of `table` in `information_schema`, and checks that it can be followed.
    /// `table` may be qualified as `database.table`.
    pub async fn describe(
        connection: &mut Conn,
        server: &ServerInfo,
        table: &str,
        column: &str,
    ) -> Result<Self> {
        let (database, table_name) =
            table.split_once('.').map_or((None, table), |(db, name)| (Some(db), name));
        let row: Option<ColumnRow> =
            connection.exec_first(COLUMN_QUERY, (database, table_name, column, table_name)).await?;
        let (database, name, position, data_type, column_type, charset, key) =
            row.with_context(|| {
                format!("{} can access no table `{table}` with a column `{column}`; check both names, and its SELECT grant", server.account)
            })?;
        let sql = "SELECT table_type FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
        let table_type: Option<String> = connection.exec_first(sql, (&database, &name)).await?;
        ensure!(
            table_type.as_deref() != Some("VIEW"),
            "`{table}` is a view, which has no events; name its base tables"
        );
        ensure!(
            key == "PRI" || !server.has_setting("binlog_row_image", "MINIMAL"),
            "updates of `{table}` do not include `{column}`: SET GLOBAL binlog_row_image = 'FULL'; and put that in my.cnf"
        );
        let integer = |bit_count| {
            IdEncoding::Integer(get_integer_range(bit_count, !column_type.contains("unsigned")))
        };
        let id_encoding = match data_type.as_str() {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" => IdEncoding::Decimal,
            "char" | "varchar" | "varbinary" | "tinytext" | "text" => match charset.as_deref() {
                None | Some("utf8" | "utf8mb3" | "utf8mb4") => IdEncoding::Utf8,
                Some(wide @ ("ucs2" | "utf16" | "utf16le" | "utf32")) => {
                    bail!(
                        "`{table}.{column}` is in {wide}, which cannot be followed; call POST /invalidate"
                    )
                }
                Some(_) => IdEncoding::Ascii,
            },
            other => bail!(
                "`{table}.{column}` is a {other}, which cannot be followed; call POST /invalidate"
            ),
        };
        Ok(Self { database_name: database, name, column_index: position - 1, id_encoding })
    }

    /// Whether `map` describes this table.
    pub fn matches(&self, map: &TableMapEvent) -> bool {
        map.table_name().eq_ignore_ascii_case(&self.name)
            && map.database_name().eq_ignore_ascii_case(&self.database_name)
    }

    /// Returns the ids in both the before and the after image of each row, since an update may
    /// move a row from one article to another.
    pub fn extract_ids(&self, event: &RowsEventData, map: &TableMapEvent) -> Result<Vec<Id>> {
        // The index of the id within each image, which holds only the columns whose bits are set.
        let [before_index, after_index] =
            [event.columns_before_image(), event.columns_after_image()].map(|image| {
                image.map(|bits| {
                    bits.get(self.column_index)
                        .is_some_and(|bit| *bit)
                        .then(|| bits[..self.column_index].count_ones())
                })
            });
        ensure!(
            before_index.or(after_index).flatten().is_some(),
            "rows of `{}` without the id's column",
            self.name
        );
        let mut ids = Vec::new();
        for rows in event.rows(map) {
            let (old, new) = rows?;
            for (row, index) in [old.zip(before_index.flatten()), new.zip(after_index.flatten())]
                .into_iter()
                .flatten()
            {
                ids.extend(self.decode_id(row.as_ref(index))?);
            }
        }
        ids.dedup();
        Ok(ids)
    }

    /// Decodes `cell` as an id. Returns `None` for a value that no article can have as its id.
    fn decode_id(&self, cell: Option<&BinlogValue>) -> Result<Option<Id>> {
        let describe_error = || format!("an id in `{}` that cannot be read", self.name);
        let Some(BinlogValue::Value(cell)) = cell else { bail!(describe_error()) };
        let cell = match (cell, &self.id_encoding) {
            (Value::NULL, _) => return Ok(None),
            (Value::Int(n), IdEncoding::Integer(Range { start, end })) => {
                value::Value::Integer((i128::from(*n) - start).rem_euclid(end - start) + start)
            }
            (Value::UInt(n), _) => value::Value::Integer((*n).into()),
            (Value::Bytes(digits), IdEncoding::Decimal) => {
                value::Value::Decimal(str::from_utf8(digits)?)
            }
            (Value::Bytes(text), IdEncoding::Utf8) => value::Value::Bytes(text),
            (Value::Bytes(text), IdEncoding::Ascii) if text.is_ascii() => value::Value::Bytes(text),
            _ => bail!(describe_error()),
        };
        let mut id = String::new();
        Ok(cell.write_id(&mut id).then(|| id.into()))
    }
}
