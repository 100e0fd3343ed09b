//! One value of a row, and its conversions to an id, a date, a number, text or JSON.

use std::fmt::{NumBuffer, Write};
use std::ops::Range;

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::value::{RawValue, to_raw_value};

use crate::config::Zone;
use crate::ranking::card::Field;
use crate::ranking::{Millis, id};

/// A Unix time of at least this magnitude is read as milliseconds, and a smaller one as seconds.
pub const MIN_UNIX_MILLIS: i64 = 100_000_000_000;

/// The years 0 to 9999, which RFC 3339 can represent, in Unix milliseconds.
const VALID_DATE_RANGE: Range<f64> = -62_167_219_200_000.0..253_402_300_800_000.0;

#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    Null,
    Integer(i128),
    Decimal(&'a str),
    Float32(f32),
    Float64(f64),
    Bytes(&'a [u8]),
    LocalTime(NaiveDateTime),
}

#[derive(Debug, PartialEq)]
pub enum Date {
    Instant(Millis),
    /// A date and time that needs `articles.time_zone` to become an instant.
    Local(NaiveDateTime),
}

impl Value<'_> {
    /// Replaces the content of `text` with this value. A scan reuses one buffer for every row.
    pub fn write_text(self, text: &mut String) {
        text.clear();
        let _ = match self {
            Self::Null => Ok(()),
            Self::Integer(n) => match u64::try_from(n) {
                Ok(n) => text.write_str(n.format_into(&mut NumBuffer::new())),
                Err(_) => write!(text, "{n}"),
            },
            Self::Decimal(digits) => text.write_str(strip_leading_zeros(digits)),
            Self::Float32(x) => write!(text, "{x}"),
            Self::Float64(x) => write!(text, "{x}"),
            Self::Bytes(bytes) => text.write_str(&String::from_utf8_lossy(bytes)),
            Self::LocalTime(time) => write!(text, "{time}"),
        };
    }

    pub fn to_text(self) -> String {
        let mut text = String::new();
        self.write_text(&mut text);
        text
    }

    /// Like [`Self::write_text`], but writes `7.00` as `7`. Returns whether the value is a valid
    /// id: an integer, or 1 to 255 bytes of UTF-8.
    pub fn write_id(self, id: &mut String) -> bool {
        self.write_text(id);
        let is_integer_or_utf8 = match self {
            Self::Integer(_) => true,
            Self::Bytes(bytes) => id.as_bytes() == bytes,
            _ => {
                if let Some((whole, fraction)) = id.split_once('.')
                    && fraction.bytes().all(|digit| digit == b'0')
                {
                    id.truncate(whole.len());
                }
                id::is_canonical_integer(id)
            }
        };
        is_integer_or_utf8 && id::is_valid(id)
    }

    /// Converts the value to a finite number. NULL and empty text are 0.
    pub fn to_number(self) -> Option<f64> {
        let number = match self {
            Self::Null => 0.0,
            // The direct cast from 128 bits is a slow library call.
            Self::Integer(n) => i64::try_from(n).map_or_else(|_| n as u64 as f64, |n| n as f64),
            Self::Decimal(digits) => digits.parse().ok()?,
            Self::Float32(x) => x.into(),
            Self::Float64(x) => x,
            Self::Bytes(bytes) => match str::from_utf8(bytes).ok()?.trim_matches(is_padding) {
                "" => 0.0,
                digits => digits.parse().ok()?,
            },
            Self::LocalTime(_) => return None,
        };
        number.is_finite().then_some(number)
    }

    /// Converts a date, a Unix time or ISO 8601 text to a date. A Unix time of 0 gives `None`,
    /// since tables use it to mean that there is no date.
    pub fn to_date(self) -> Option<Date> {
        match (self, self.to_number()) {
            (Self::LocalTime(time), _) => Some(Date::Local(time)),
            (Self::Bytes(bytes), None) => parse_iso_date(str::from_utf8(bytes).ok()?.trim()),
            (_, None | Some(0.0)) => None,
            (_, Some(unix_time)) => {
                let is_in_seconds = unix_time.abs() < MIN_UNIX_MILLIS as f64;
                let millis = if is_in_seconds { unix_time * 1000.0 } else { unix_time };
                VALID_DATE_RANGE
                    .contains(&millis)
                    .then(|| Date::Instant((millis + 0.5f64.copysign(millis)) as Millis))
            }
        }
    }

    /// Converts the value to JSON. Integers and decimals keep all their digits.
    pub fn to_field(self) -> Field {
        let json = match self {
            Self::Null => to_raw_value(&()),
            Self::Integer(_) | Self::Decimal(_) => RawValue::from_string(self.to_text()),
            Self::Float32(x) => to_raw_value(&x),
            Self::Float64(x) => to_raw_value(&x),
            Self::Bytes(_) | Self::LocalTime(_) => to_raw_value(&self.to_text()),
        };
        Field(json.unwrap_or_default())
    }

    /// Returns `NULL`, or the first 40 characters of the value, quoted and escaped.
    pub fn format_for_message(self) -> String {
        match self {
            Self::Null => "NULL".to_owned(),
            _ => format!("{:?}", self.to_text().chars().take(40).collect::<String>()),
        }
    }
}

/// Whether `c` is white space or NUL, with which `BINARY` columns are padded.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\0'
}

/// Removes the padding of a `ZEROFILL` decimal, but keeps the zero in `0` and `0.5`.
fn strip_leading_zeros(digits: &str) -> &str {
    let zero_count = digits.len() - digits.trim_start_matches('0').len();
    let is_before_digit = digits[zero_count..].starts_with(|c: char| c.is_ascii_digit());
    &digits[if is_before_digit { zero_count } else { zero_count.saturating_sub(1) }..]
}

/// Parses an ISO 8601 date with an optional time and an optional UTC offset.
fn parse_iso_date(text: &str) -> Option<Date> {
    let (date, rest) = text.split_at_checked(10)?;
    let date = NaiveDate::parse_from_str(date, "%Y-%m-%d").ok()?;
    let (time, zone) = match rest.trim_start_matches(['T', 't', ' ']) {
        "" => (NaiveTime::MIN, ""),
        rest => NaiveTime::parse_and_remainder(rest, "%H:%M:%S%.f")
            .or_else(|_| NaiveTime::parse_and_remainder(rest, "%H:%M"))
            .ok()?,
    };
    let offset: FixedOffset = match zone.trim() {
        "" => return Some(Date::Local(date.and_time(time))),
        "Z" | "z" | "UTC" => FixedOffset::east_opt(0)?,
        hours if hours.len() == 3 => format!("{hours}:00").parse().ok()?,
        offset => offset.parse().ok()?,
    };
    Some(Date::Instant(Zone::Fixed(offset).to_millis(date.and_time(time))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Value::{Bytes, Decimal, Float32, Float64, Integer, Null};
    use super::*;
    use crate::test_support::proptest_config;

    /// 2023-11-14T22:13:20Z.
    const INSTANT: Millis = 1_700_000_000_000;

    #[test]
    fn id_is_an_integer_or_valid_text() {
        for (value, expected) in [
            (Integer(-7), Some("-7")),
            (Integer(u64::MAX.into()), Some("18446744073709551615")),
            (Decimal("0042.00"), Some("42")),
            (Float64(3.0), Some("3")),
            (Bytes(b"042"), Some("042")),
            (Bytes("中".as_bytes()), Some("中")),
            (Decimal("1.50"), None),
            (Bytes(b"\xff"), None),
            (Bytes(b""), None),
            (Bytes(&[b'a'; 256]), None),
            (Null, None),
        ] {
            let mut id = "previous".to_owned();
            assert_eq!(value.write_id(&mut id).then_some(&*id), expected, "{value:?}");
        }
    }

    #[test]
    fn number_is_finite_and_empty_values_are_zero() {
        for (value, expected) in [
            (Null, Some(0.0)),
            (Bytes(b" "), Some(0.0)),
            (Bytes(b" 1.5\0\0"), Some(1.5)),
            (Integer(u64::MAX.into()), Some(u64::MAX as f64)),
            (Decimal("-2.25"), Some(-2.25)),
            (Bytes(b"12 likes"), None),
            (Bytes(b"inf"), None),
            (Float64(f64::NAN), None),
        ] {
            assert_eq!(value.to_number(), expected, "{value:?}");
        }
    }

    #[test]
    fn every_spelling_of_an_instant_gives_the_same_date() {
        for value in [
            Integer(1_700_000_000),
            Integer(INSTANT.into()),
            Decimal("1700000000.000"),
            Bytes(b"1700000000"),
            Bytes(b"2023-11-14T22:13:20Z"),
            Bytes(b" 2023-11-14 22:13:20.000 UTC "),
            Bytes(b"2023-11-15T06:13:20+08:00"),
            Bytes(b"2023-11-14 17:13:20-05"),
        ] {
            assert_eq!(value.to_date(), Some(Date::Instant(INSTANT)), "{value:?}");
        }
    }

    #[test]
    fn text_without_an_offset_is_a_local_date() {
        let midnight = "2023-11-14T00:00:00".parse().unwrap();
        for value in [Bytes(b"2023-11-14"), Bytes(b"2023-11-14 00:00")] {
            assert_eq!(value.to_date(), Some(Date::Local(midnight)), "{value:?}");
        }
    }

    #[test]
    fn zero_and_out_of_range_dates_are_rejected() {
        for value in [Null, Integer(0), Integer(1 << 60), Bytes(b"0000-00-00"), Bytes(b"today")] {
            assert_eq!(value.to_date(), None, "{value:?}");
        }
    }

    #[test]
    fn field_is_json_with_every_digit() {
        for (value, expected) in [
            (Null, "null"),
            (Decimal("000.12345678901234567890"), "0.12345678901234567890"),
            (Float32(0.1), "0.1"),
            (Bytes(b"\"7\""), r#""\"7\"""#),
        ] {
            assert_eq!(value.to_field().0.get(), expected);
        }
    }

    proptest! {
        #![proptest_config(proptest_config(512))]

        #[test]
        fn text_id_is_accepted_only_unchanged(bytes in proptest::collection::vec(any::<u8>(), 0..4)) {
            let mut id = String::new();
            let is_valid = Bytes(&bytes).write_id(&mut id);
            prop_assert_eq!(is_valid, !bytes.is_empty() && id.as_bytes() == bytes);
        }

        #[test]
        fn rfc_3339_text_round_trips(millis in 0..4_000_000_000_000_i64, minutes in -840..=840) {
            let offset = FixedOffset::east_opt(minutes * 60).unwrap();
            let time = chrono::DateTime::from_timestamp_millis(millis).unwrap();
            let text = time.with_timezone(&offset).to_rfc3339();
            prop_assert_eq!(Bytes(text.as_bytes()).to_date(), Some(Date::Instant(millis)));
        }
    }
}
