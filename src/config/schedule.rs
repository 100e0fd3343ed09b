//! Parses `ranking.schedule`, the cron expression whose firings are called ticks.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use chrono::{DateTime, Utc};
use croner::Cron;
use croner::parser::{CronParser, Seconds};

#[derive(Clone)]
pub struct Schedule {
    /// Six-field patterns for tokio-cron-scheduler. It requires both the day of the month and the
    /// weekday to match, while cron requires either, so a schedule with both becomes two patterns.
    pub patterns: Vec<String>,
    crons: Vec<Cron>,
}

impl Schedule {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut fields: Vec<&str> = text.split_whitespace().collect();
        if fields.len() == 5 {
            fields.insert(0, "0");
        }
        let [second, minute, hour, day, month, weekday] = fields[..] else {
            bail!("must have five fields, or six with seconds first, such as \"*/5 * * * *\"");
        };
        let build_pattern =
            |day, weekday| format!("{second} {minute} {hour} {day} {month} {weekday}");
        let patterns = match [day, weekday].iter().any(|field| field.starts_with(['*', '?'])) {
            true => vec![build_pattern(day, weekday)],
            false => vec![build_pattern(day, "*"), build_pattern("*", weekday)],
        };
        let parser = CronParser::builder().seconds(Seconds::Required).dom_and_dow(true).build();
        let crons: Result<_, _> = patterns.iter().map(|pattern| parser.parse(pattern)).collect();
        let schedule = Self { crons: crons.map_err(|error| anyhow!("{error}"))?, patterns };
        let ever_fires = |cron: &Cron| cron.find_next_occurrence(&Utc::now(), false).is_ok();
        ensure!(schedule.crons.iter().all(ever_fires), "never fires, because no date matches it");
        Ok(schedule)
    }

    /// Returns the first tick after `time`.
    pub fn find_next_tick(&self, time: DateTime<Utc>) -> DateTime<Utc> {
        let next =
            self.crons.iter().filter_map(|cron| cron.find_next_occurrence(&time, false).ok());
        next.min().unwrap_or(time)
    }

    /// Returns the time from now until the next tick.
    pub fn get_time_until_next_tick(&self) -> Duration {
        let now = Utc::now();
        (self.find_next_tick(now) - now).to_std().unwrap_or_default()
    }
}
