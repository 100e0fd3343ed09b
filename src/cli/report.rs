//! Code shared by `check` and `explain`: a scan with a progress spinner, and terminal formatting.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::config::Config;
use crate::ranker::refresh::scan_and_rank;
use crate::ranking::excerpt::{ContentFormat, build_excerpt};
use crate::ranking::state::RankingState;
use crate::ranking::{HOUR, Millis};
use crate::source::{ScanStats, Source};

/// The maximum length of an article title in a table, in grapheme clusters.
const MAX_TITLE_LENGTH: usize = 60;

/// The [`format_table`] headings of a table of ranked articles.
pub const LIST_HEADINGS: [&str; 5] = [">rank", ">score", ">age", "id", "title"];

/// The result of [`run_scan`].
pub struct CompletedScan {
    /// The database that was scanned, still open for further queries.
    pub source: Arc<Source>,
    pub state: RankingState,
    pub stats: ScanStats,
    pub duration: Duration,
}

/// Scans the database once and ranks every list, showing a progress spinner on stderr.
pub async fn run_scan(config: &Arc<Config>) -> Result<CompletedScan> {
    let source = Arc::new(Source::new(config, &Arc::default(), &Arc::default()));
    let style = ProgressStyle::with_template("{spinner} scanning: {human_pos} rows in {elapsed}")?;
    let spinner = ProgressBar::new_spinner().with_style(style);
    spinner.enable_steady_tick(Duration::from_millis(100));
    let show_progress = |row_count: usize| spinner.set_position(row_count as u64);
    let result = scan_and_rank(&source, config, show_progress).await;
    spinner.finish_and_clear();
    let (state, stats) = result.context(config.database.to_string())?;
    Ok(CompletedScan { source, state, stats, duration: spinner.elapsed() })
}

/// Writes `report` to stdout. A broken pipe is ignored, so that piping into `head` succeeds.
pub fn print_report(report: &str) -> Result<()> {
    match io::stdout().write_all(report.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Formats `rows` as a table, with control characters removed from the cells.
///
/// A heading that starts with `>` makes its column right-aligned. The `>` is not printed.
pub fn format_table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::UTF8_BORDERS_ONLY)
        .set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(headings.map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| strip_control_characters(&cell))));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_cell_alignment(if heading.starts_with('>') {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    table.to_string()
}

/// Replaces each control character with a space, so that text from the database cannot send escape
/// sequences to the terminal.
pub fn strip_control_characters(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Collapses the whitespace in `title` and truncates it to [`MAX_TITLE_LENGTH`].
pub fn truncate_title(title: &str) -> String {
    build_excerpt(title, ContentFormat::Text, MAX_TITLE_LENGTH)
}

/// Formats a score or an input with six significant digits, without trailing zeros.
///
/// A large value keeps four decimal places, because scores that include a timestamp differ only in
/// their last digits. A magnitude below 1e-5, or from 1e15 up, uses scientific notation.
pub fn format_number(value: f64) -> String {
    match value.abs() {
        magnitude if value.fract() == 0.0 && magnitude < 1e15 || !value.is_finite() => {
            format!("{value}")
        }
        magnitude if !(1e-5..1e15).contains(&magnitude) => format!("{value:.5e}"),
        magnitude => {
            let precision = (5 - magnitude.log10().floor() as i32).max(4) as usize;
            format!("{value:.precision$}").trim_end_matches('0').trim_end_matches('.').to_owned()
        }
    }
}

/// Formats `count` with the singular or plural of `noun`, as in `1 row` and `1,500 rows`.
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

/// Formats `duration` in one unit: seconds up to 90 seconds, minutes up to 90 minutes, hours up to
/// two days, days up to two years, and years after that.
pub fn format_duration(duration: Millis) -> String {
    let hours = duration as f64 / HOUR as f64;
    match hours {
        ..0.025 => format!("{:.0} s", hours * 3600.0),
        ..1.5 => format!("{:.0} min", hours * 60.0),
        ..48.0 => format!("{hours:.1} h"),
        ..17_520.0 => format!("{:.1} days", hours / 24.0),
        _ => format!("{:.1} years", hours / 8766.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_number_selects_precision_by_magnitude() {
        for (value, expected) in [
            (0.0, "0"),
            (-42.0, "-42"),
            (0.5, "0.5"),
            (8.0_f64.sqrt(), "2.82843"),
            (0.000_123_456_78, "0.000123457"),
            (40_000.123_456, "40000.1235"),
            (99.999_999, "100"),
            (0.000_001_5, "1.50000e-6"),
            (1e15, "1.00000e15"),
            (f64::NAN, "NaN"),
            (f64::NEG_INFINITY, "-inf"),
        ] {
            assert_eq!(format_number(value), expected);
        }
    }

    #[test]
    fn format_count_groups_digits_and_pluralizes_noun() {
        assert_eq!(
            [0, 1, 1500].map(|count| format_count(count, "row")),
            ["0 rows", "1 row", "1,500 rows"]
        );
    }

    #[test]
    fn format_duration_changes_unit_at_each_threshold() {
        for (duration, expected) in [
            (89_000, "89 s"),
            (90_000, "2 min"),
            (89 * 60_000, "89 min"),
            (90 * 60_000, "1.5 h"),
            (47 * HOUR, "47.0 h"),
            (48 * HOUR, "2.0 days"),
            (729 * 24 * HOUR, "729.0 days"),
            (730 * 24 * HOUR, "2.0 years"),
        ] {
            assert_eq!(format_duration(duration), expected);
        }
    }

    #[test]
    fn control_characters_are_replaced_with_spaces() {
        assert_eq!(strip_control_characters("a\u{1b}[2J\r\n中"), "a [2J  中");
    }
}
