//! `hotlist check`: runs one scan without publishing it, and prints the top of each board, a
//! summary of the scan, and warnings about the config.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::report::{
    self, CompletedScan, LIST_HEADINGS, format_count, format_duration, format_number, format_table,
    strip_control_characters, truncate_title,
};
use super::warnings;
use crate::config::Config;
use crate::ranking::candidates::OVERALL;
use crate::ranking::limits::{MAX_CATEGORIES, MAX_ITEMS};
use crate::ranking::state::RankingState;

/// The number of articles printed for each board.
const PREVIEW_ROW_COUNT: usize = 10;

/// Runs the command. Warnings do not make it fail, but a category excluded by the limits does.
pub async fn run(config_path: &Path) -> Result<()> {
    let config = Arc::new(Config::load(config_path)?);
    let scan = report::run_scan(&config).await?;
    let mut output = String::new();
    write_board_previews(&mut output, &config, &scan.state)?;
    write_sample_card(&mut output, &scan.state)?;
    write_scan_summary(&mut output, &config, &scan)?;
    let warnings = warnings::collect_warnings(&config, &scan).await?;
    scan.source.close_idle_connections().await;
    for warning in &warnings {
        writeln!(output, "\n{}", warning.format_with_location(config_path))?;
    }
    let excluded_count = scan.state.excluded_categories.len();
    if excluded_count == 0 {
        let warning_count = format_count(warnings.len(), "warning");
        writeln!(output, "\nEvery list can be built, with {warning_count}.")?;
    }
    report::print_report(&output)?;
    ensure!(
        excluded_count == 0,
        "articles.query: {excluded_count} of the categories would have no lists. The limits are \
         {MAX_CATEGORIES} categories and {MAX_ITEMS} items in all lists together; select fewer \
         values as `category`, or lower a board's size"
    );
    Ok(())
}

/// Writes, for each board, its number of articles and category lists, and a table of the first
/// [`PREVIEW_ROW_COUNT`] articles of its overall list.
fn write_board_previews(output: &mut String, config: &Config, state: &RankingState) -> Result<()> {
    for (board_index, board) in config.articles.boards.iter().enumerate() {
        let list = &state.lists[&(board_index, OVERALL)];
        let category_list_count = state
            .lists
            .range((board_index, OVERALL + 1)..(board_index + 1, OVERALL))
            .filter(|(_, list)| !list.rows.is_empty())
            .count();
        writeln!(
            output,
            "Board {}: {} overall, and {}",
            board.name,
            format_count(list.rows.len(), "article"),
            format_count(category_list_count, "category list")
        )?;
        let preview = list.rows.iter().zip(&list.cards).zip(1..=PREVIEW_ROW_COUNT);
        let table_rows = preview.map(|((row, card), rank)| {
            [
                if row.pin > 0.0 { format!("pin {rank}") } else { rank.to_string() },
                format_number(row.score),
                format_duration(list.generated_at - row.published_at),
                card.id.to_string(),
                truncate_title(&card.title),
            ]
        });
        if !list.rows.is_empty() {
            writeln!(output, "{}", format_table(LIST_HEADINGS, table_rows))?;
        }
        writeln!(output)?;
    }
    Ok(())
}

/// Writes the first card of the first non-empty list as JSON. Writes nothing if all are empty.
fn write_sample_card(output: &mut String, state: &RankingState) -> Result<()> {
    if let Some(card) = state.lists.values().find_map(|list| list.cards.first()) {
        let json = serde_json::to_string_pretty(card)?;
        let lines: Vec<_> = json.lines().map(strip_control_characters).collect();
        writeln!(output, "One card, as readers get it:\n{}\n", lines.join("\n"))?;
    }
    Ok(())
}

/// Writes the scan's row count and duration, the age of the newest article, and the number of rows
/// that repeat an id.
fn write_scan_summary(output: &mut String, config: &Config, scan: &CompletedScan) -> Result<()> {
    let CompletedScan { source, state, stats, duration } = scan;
    let row_count = format_count(stats.row_count, "row");
    writeln!(output, "Read {row_count} from {} in {duration:.2?}.", config.database)?;
    let now = source.now();
    let dates = state.candidates.iter_rows().map(|(_, published_at)| published_at);
    if let Some(newest_date) = dates.filter(|date| *date <= now).max() {
        writeln!(output, "The newest article is {} old.", format_duration(now - newest_date))?;
    }
    let duplicate_count = warnings::find_duplicate_rows(&state.candidates, |_| OVERALL).len();
    if duplicate_count > 0 {
        writeln!(
            output,
            "Ids are repeated in {}. Each id is one article, in all its categories.",
            format_count(duplicate_count, "row")
        )?;
    }
    Ok(())
}
