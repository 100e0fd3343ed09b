//! The columns of a result set, with their types in a form that is common to all backends.

use std::ops::Range;

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub column_type: ColumnType,
    /// The server's name for the type, for messages.
    pub type_name: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ColumnType {
    Integer {
        bit_count: u32,
        is_signed: bool,
    },
    Decimal,
    Float32,
    Float64,
    Text,
    Bit,
    Year,
    /// An instant, such as MySQL's `TIMESTAMP`.
    Timestamp,
    /// A date and time with no zone, such as `DATETIME` and `DATE`.
    LocalTime,
    TimeOfDay,
    /// A type with no text form, such as `GEOMETRY` and `VECTOR`.
    Opaque,
    /// Any column in SQLite, where each value has its own type, or a column that is always NULL.
    Any,
}

/// Returns the range of values of an integer column.
pub fn get_integer_range(bit_count: u32, is_signed: bool) -> Range<i128> {
    let min = if is_signed { -(1 << (bit_count - 1)) } else { 0 };
    min..min + (1 << bit_count)
}
