//! Parses `articles.time_zone`, the time zone of date columns that store none.

use std::fmt;

use anyhow::{Context, Result};
use chrono::{DateTime, FixedOffset, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::ranking::Millis;

#[derive(Debug, Clone, Copy)]
pub enum Zone {
    Fixed(FixedOffset),
    Named(Tz),
}

impl Default for Zone {
    fn default() -> Self {
        Self::Named(Tz::UTC)
    }
}

impl Zone {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let named = TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(text));
        // MySQL also accepts a one-digit hour, as in `+8:00`.
        let padded = match text.split_at_checked(1) {
            Some((sign, rest)) if rest.len() == 4 && rest.contains(':') => format!("{sign}0{rest}"),
            _ => text.to_owned(),
        };
        let parse_offset = || padded.parse().ok().map(Self::Fixed);
        let zone = named.copied().map(Self::Named).or_else(parse_offset);
        zone.context(
            "must be a zone such as \"UTC\" or \"Asia/Shanghai\", or an offset such as \"+08:00\"",
        )
    }

    /// Converts a local time to Unix milliseconds. An ambiguous time resolves to its first
    /// occurrence. A time that a daylight saving change skipped uses the offset before the change.
    pub fn to_millis(self, local: NaiveDateTime) -> Millis {
        let offset = match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => {
                let get_previous_offset =
                    || zone.offset_from_utc_datetime(&(local - TimeDelta::days(1)));
                zone.offset_from_local_datetime(&local)
                    .earliest()
                    .unwrap_or_else(get_previous_offset)
                    .fix()
            }
        };
        local.and_utc().timestamp_millis() - Millis::from(offset.local_minus_utc()) * 1000
    }

    /// Converts Unix milliseconds to a local time.
    pub fn to_local(self, millis: Millis) -> NaiveDateTime {
        let utc = DateTime::from_timestamp_millis(millis).unwrap_or_default().naive_utc();
        match self {
            Self::Fixed(offset) => offset.from_utc_datetime(&utc).naive_local(),
            Self::Named(zone) => zone.from_utc_datetime(&utc).naive_local(),
        }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(offset) => offset.fmt(f),
            Self::Named(zone) => f.write_str(zone.name()),
        }
    }
}
