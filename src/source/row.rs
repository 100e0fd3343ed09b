//! Decodes the rows of scans and lookups into candidates and cards. The order of the columns is
//! set in `statements`.

use chrono::DateTime;

use super::column::{Column, ColumnType};
use super::connection::Row;
use super::error::SourceError;
use super::schema::{Schema, new_missing_zone_error};
use super::value::{Date, Value};
use crate::ranking::Millis;
use crate::ranking::candidates::Candidate;
use crate::ranking::card::{Card, Field};
use crate::ranking::excerpt::build_excerpt;

/// Holds the last decoded row. Its buffers are reused, so decoding a scan's row allocates nothing.
pub struct RowDecoder<'a> {
    schema: &'a Schema,
    pub id: String,
    /// Whether the id had a numeric type, as opposed to text that consists of digits.
    pub is_id_numeric: bool,
    pub candidate: Candidate,
    author_buffer: String,
    next_column_index: usize,
}

/// Why a row cannot be ranked.
pub enum RowError {
    /// The row has no card either.
    InvalidIdOrDate(String),
    /// A formula input or `pin` is not a number. The row still has a card.
    InvalidInput(String),
}

impl RowError {
    pub fn into_message(self) -> String {
        let (Self::InvalidIdOrDate(message) | Self::InvalidInput(message)) = self;
        message
    }
}

impl<'a> RowDecoder<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            id: String::new(),
            is_id_numeric: true,
            candidate: Candidate { inputs: vec![0.0; schema.inputs.len()], ..Candidate::default() },
            author_buffer: String::new(),
            next_column_index: 0,
        }
    }

    /// Decodes the ranking columns of `row` into `self.id` and `self.candidate`.
    ///
    /// Returns `Ok(Some(_))` if only this row must be skipped, and `Err` if the config is invalid.
    pub fn decode_candidate(&mut self, row: Row) -> Result<Option<RowError>, SourceError> {
        let schema = self.schema;
        self.next_column_index = 0;
        let id = self.next_value(row);
        self.is_id_numeric = !matches!(id, Value::Bytes(_));
        if !id.write_id(&mut self.id) {
            let id = id.format_for_message();
            let message = format!("id is {id}, not a whole number or 1 to 255 bytes of text");
            return Ok(Some(RowError::InvalidIdOrDate(message)));
        }
        let date = self.next_value(row);
        self.candidate.published_at = match (date.to_date(), schema.config.articles.time_zone) {
            (Some(Date::Instant(millis)), _) => millis,
            (Some(Date::Local(time)), Some(zone)) => zone.to_millis(time),
            (Some(Date::Local(_)), None) => {
                return Err(new_missing_zone_error(&date.format_for_message(), ""));
            }
            (None, _) => {
                let message = format!("published_at is {}, not a date", date.format_for_message());
                return Ok(Some(RowError::InvalidIdOrDate(message)));
            }
        };
        if schema.category.is_some() {
            self.next_value(row).write_text(&mut self.candidate.category);
        }
        if schema.author.is_some() {
            let author = self.next_value(row);
            self.candidate.author_hash = self.hash_author(author);
        }
        let mut error = None;
        let mut decode_number = |value: Value, Column { name, .. }: &Column| {
            value.to_number().unwrap_or_else(|| {
                let message = format!("{name} is {}, not a number", value.format_for_message());
                error = Some(RowError::InvalidInput(message));
                0.0
            })
        };
        if let Some(pin) = &schema.pin {
            self.candidate.pin = decode_number(self.next_value(row), pin).max(0.0);
        }
        for (index, input) in schema.inputs.iter().enumerate() {
            self.candidate.inputs[index] = decode_number(self.next_value(row), input);
        }
        self.candidate.board_mask = 0;
        for (index, board) in schema.config.articles.boards.iter().enumerate() {
            let matches_condition =
                board.condition.is_none() || self.next_value(row).to_number() == Some(1.0);
            self.candidate.board_mask |= u32::from(matches_condition) << index;
        }
        Ok(error)
    }

    /// Decodes the remaining columns of a lookup's `row`, after [`Self::decode_candidate`].
    /// Returns the card and the database's time.
    pub fn decode_card(&mut self, row: Row) -> (Card, Option<Millis>) {
        let Schema { config, content, fields, .. } = self.schema;
        let articles = &config.articles;
        let title = self.next_value(row).to_text();
        let excerpt = content.as_ref().and(articles.content_format).map(|format| {
            build_excerpt(&self.next_value(row).to_text(), format, articles.abstract_length)
        });
        let fields = (articles.fields.iter().zip(fields))
            .map(|(name, column)| (name.clone(), decode_field(self.next_value(row), column)))
            .collect();
        let database_time = self.next_value(row).to_number().map(|millis| millis as Millis);
        let Candidate { published_at, category, .. } = &self.candidate;
        let card = Card {
            id: self.id.as_str().into(),
            title,
            excerpt: excerpt.unwrap_or_default(),
            published_at: DateTime::from_timestamp_millis(*published_at).unwrap_or_default(),
            categories: (!category.is_empty()).then(|| category.clone()).into_iter().collect(),
            fields,
        };
        (card, database_time)
    }

    #[inline]
    fn next_value<'r>(&mut self, row: Row<'r>) -> Value<'r> {
        self.next_column_index += 1;
        row.get(self.next_column_index - 1)
    }

    /// Hashes the text of `author`. The result is 0 only for NULL, which means no author.
    fn hash_author(&mut self, author: Value) -> u64 {
        let bytes = match author {
            Value::Null => return 0,
            Value::Bytes(bytes) => bytes,
            other => {
                other.write_text(&mut self.author_buffer);
                self.author_buffer.as_bytes()
            }
        };
        xxhash_rust::xxh3::xxh3_64(bytes).max(1)
    }
}

/// Converts the `value` of a column in `articles.fields` to JSON. A timestamp, which was selected
/// as a Unix time, becomes an RFC 3339 string.
fn decode_field(value: Value, column: &Column) -> Field {
    match (column.column_type, value.to_date()) {
        (ColumnType::Timestamp, Some(Date::Instant(millis))) => {
            let time = DateTime::from_timestamp_millis(millis).unwrap_or_default();
            Value::Bytes(format!("{time:?}").as_bytes()).to_field()
        }
        (ColumnType::Timestamp, _) => Value::Null.to_field(),
        _ => value.to_field(),
    }
}
