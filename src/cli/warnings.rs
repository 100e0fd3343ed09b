//! The warnings of `hotlist check`. Each describes a problem, locates the setting that causes it,
//! and suggests a fix.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::report::{CompletedScan, format_count, format_duration, strip_control_characters};
use crate::config::Config;
use crate::ranking::candidates::{Candidates, CategoryId, OVERALL, RowIndex};
use crate::ranking::id;
use crate::ranking::state::RankingState;
use crate::redis_store::RedisStore;
use crate::source::Binlog;

/// The maximum number of article ids that a warning gives as examples.
const MAX_EXAMPLE_IDS: usize = 5;

/// A problem that does not prevent hotlist from running.
pub struct Warning {
    /// The dotted name of the setting to change, such as `articles.query`.
    setting: String,
    problem: String,
    fix: String,
}

impl Warning {
    fn new(setting: &str, problem: String, fix: &str) -> Self {
        Self { setting: setting.to_owned(), problem, fix: fix.to_owned() }
    }

    /// Formats the warning like a compiler diagnostic. The location is the environment variable
    /// that overrides the setting if one is set, and otherwise its line in the config file.
    pub fn format_with_location(&self, config_path: &Path) -> String {
        let Self { setting, problem, fix } = self;
        let variable_name = format!("HOTLIST__{}", setting.to_uppercase().replace('.', "__"));
        let config_text = std::fs::read_to_string(config_path).ok();
        let location = match config_text.and_then(|text| find_setting_line(setting, &text)) {
            _ if std::env::var_os(&variable_name).is_some() => variable_name,
            Some(line_number) => format!("{}:{line_number}", config_path.display()),
            None => config_path.display().to_string(),
        };
        format!("warning: {problem}\n  --> {setting}, at {location}\n  fix: {fix}")
    }
}

/// Returns the 1-based line number of `setting` in the TOML document `config_text`.
///
/// Returns the line of the section header if the key is absent, and `None` if the header is absent
/// too. This is a text search, so it does not find dotted keys or inline tables.
fn find_setting_line(setting: &str, config_text: &str) -> Option<usize> {
    let (section, key) = setting.rsplit_once('.')?;
    let mut lines = config_text
        .lines()
        .map(|line| line.replace([' ', '\t', '"', '\u{feff}'], ""))
        .zip(1..)
        .skip_while(|(line, _)| !line.starts_with(&format!("[{section}]")));
    let (_, header_line_number) = lines.next()?;
    let key_line = lines
        .take_while(|(line, _)| !line.starts_with('['))
        .find(|(line, _)| line.starts_with(&format!("{key}=")));
    Some(key_line.map_or(header_line_number, |(_, line_number)| line_number))
}

/// Runs every check and returns the warnings in the order in which they are printed. Fails only if
/// the query plans cannot be read from the database.
pub async fn collect_warnings(config: &Config, scan: &CompletedScan) -> Result<Vec<Warning>> {
    let mut warnings = check_rows(config, scan);
    warnings.extend(check_boards(config, &scan.state));
    warnings.extend(check_query(config, scan).await?);
    warnings.extend(check_redis(config).await);
    warnings.extend(check_binlog(config).await);
    Ok(warnings)
}

/// Returns the rows that have the same article id and the same `get_group` value as an earlier row.
/// Ids are compared by their 64-bit hash.
pub fn find_duplicate_rows(
    candidates: &Candidates,
    get_group: impl Fn(RowIndex) -> CategoryId,
) -> Vec<RowIndex> {
    let mut keys: Vec<_> = candidates
        .iter_rows()
        .map(|(row, _)| (id::hash(candidates.get_article_id(row)), get_group(row), row))
        .collect();
    keys.sort_unstable();
    keys.array_windows()
        .filter(|[(previous_hash, previous_group, _), (hash, group, _)]| {
            (previous_hash, previous_group) == (hash, group)
        })
        .map(|[_, (_, _, row)]| *row)
        .collect()
}

/// Warns about rows that were skipped as invalid, repeat an id within a category, or are dated in
/// the future.
fn check_rows(config: &Config, scan: &CompletedScan) -> Vec<Warning> {
    let CompletedScan { source, state, stats, .. } = scan;
    let candidates = &state.candidates;
    let format_example_ids = |rows: &[RowIndex]| {
        rows.iter()
            .take(MAX_EXAMPLE_IDS)
            .map(|row| strip_control_characters(candidates.get_article_id(*row)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut warnings = Vec::new();

    if stats.skipped_row_count > 0 {
        let examples: String = stats
            .skipped_examples
            .iter()
            .map(|(id, reason)| format!("\n    id {}: {reason}", strip_control_characters(id)))
            .collect();
        let problem = format!("skipped {}{examples}", format_count(stats.skipped_row_count, "row"));
        let fix = "correct those rows, or convert or leave them out in the query";
        warnings.push(Warning::new("articles.query", problem, fix));
    }

    let duplicate_rows = find_duplicate_rows(candidates, |row| candidates.get_category_id(row));
    if !duplicate_rows.is_empty() {
        let problem = format!(
            "{} repeated an id in the same category, such as {}",
            format_count(duplicate_rows.len(), "row"),
            format_example_ids(&duplicate_rows)
        );
        let fix = "only the highest-ranked row is used; if a join multiplies rows by mistake, use a \
                   subquery or GROUP BY";
        warnings.push(Warning::new("articles.query", problem, fix));
    }

    let now = source.now();
    let (future_rows, future_dates): (Vec<RowIndex>, Vec<_>) =
        candidates.iter_rows().filter(|(_, published_at)| *published_at > now).unzip();
    if let Some(latest_date) = future_dates.iter().max() {
        let problem = format!(
            "excluded {}, up to {} ahead, such as {}",
            format_count(future_rows.len(), "future-dated row"),
            format_duration(latest_date - now),
            format_example_ids(&future_rows)
        );
        let (setting, fix) = match config.articles.time_zone {
            Some(_) => (
                "articles.time_zone",
                "nothing, if they are scheduled posts; otherwise this zone is wrong",
            ),
            None => (
                "articles.query",
                "nothing, if they are scheduled posts; otherwise check `published_at`",
            ),
        };
        warnings.push(Warning::new(setting, problem, fix));
    }
    warnings
}

/// Warns about each board that has non-finite scores or, if it has none, an empty overall list.
fn check_boards(config: &Config, state: &RankingState) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (board_index, board) in config.articles.boards.iter().enumerate() {
        let name = &board.name;
        let qualify_key = |key| format!("boards.{name}.{key}");
        if state.non_finite_counts[board_index] > 0 {
            let row_count = format_count(state.non_finite_counts[board_index], "row");
            let problem = format!("board {name} excludes {row_count} whose score is not finite");
            let fix = "clamp any operand that may be zero or negative, as in log10(max(likes, 1))";
            warnings.push(Warning::new(&qualify_key("score"), problem, fix));
        } else if state.lists[&(board_index, OVERALL)].rows.is_empty() {
            let (setting, fix) = match (board.window, &board.condition) {
                (Some(_), Some(_)) => (
                    qualify_key("window"),
                    "widen the window or loosen `where`: no article meets both",
                ),
                (Some(_), None) => {
                    (qualify_key("window"), "widen the window, or remove it to rank all time")
                }
                (None, Some(_)) => (qualify_key("where"), "loosen the condition"),
                (None, None) => (
                    "articles.query".to_owned(),
                    "make the query return articles that can be ranked",
                ),
            };
            warnings.push(Warning::new(&setting, format!("board {name} is empty"), fix));
        }
    }
    warnings
}

/// Warns if the query plan of a scan or an id lookup reads a table without an index, or if
/// `articles.content_format` is set but the query has no `content` column.
async fn check_query(config: &Config, scan: &CompletedScan) -> Result<Vec<Warning>> {
    let candidates = &scan.state.candidates;
    let sample_id =
        candidates.iter_rows().next().map_or("1", |(row, _)| candidates.get_article_id(row));
    let plan =
        scan.source.explain_queries(sample_id.into()).await.context(config.database.to_string())?;
    let mut warnings = Vec::new();
    for (operation, unindexed_tables, column) in [
        ("a scan", plan.unindexed_scan_tables, "published_at"),
        ("an id lookup", plan.unindexed_lookup_tables, "id"),
    ] {
        if !unindexed_tables.is_empty() {
            let problem =
                format!("{operation} uses no index on `{}`", unindexed_tables.join("`, `"));
            let fix = format!(
                "CREATE INDEX … ON <table> (<the source column of `{column}`, or the one it is joined \
                 by>); and select `{column}` with no function around it, no LIMIT, and in \
                 any GROUP BY"
            );
            warnings.push(Warning::new("articles.query", problem, &fix));
        }
    }
    if config.articles.content_format.is_some() && !plan.has_content_column {
        let problem = "the query has no `content` column, so every abstract is empty".to_owned();
        let fix = "select the text AS content, or remove this setting";
        warnings.push(Warning::new("articles.content_format", problem, fix));
    }
    Ok(warnings)
}

/// Warns if Redis is configured but a read from it fails.
async fn check_redis(config: &Config) -> Option<Warning> {
    let redis = config.redis.as_ref()?;
    let error =
        RedisStore::new(redis, config, &Arc::default()).read_bloom_filter_time().await.err()?;
    let problem = format!("Redis at {} cannot be read: {error:#}", redis.topology.address());
    let fix = "check its address and login; until then each node scans for itself";
    Some(Warning::new("redis.url", problem, fix))
}

/// Warns if `live.binlog` is set but the binlog cannot be opened.
async fn check_binlog(config: &Config) -> Option<Warning> {
    if config.binlog_tables.is_empty() {
        return None;
    }
    let error = Binlog::open(config, None).await.err()?;
    let problem =
        "the binlog cannot be followed, so changes will wait for the next scan".to_owned();
    Some(Warning::new("live.binlog", problem, &format!("{error:#}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ranking::candidates::Candidate;

    const CONFIG_TEXT: &str = "\u{feff}[articles]
query_timeout = '1s'
\tquery = 'SELECT 1'
[ boards.\"hot\" ] # comment
# window = '1d'
score = 'likes'
[boards.new]
window = '1d'
";

    #[test]
    fn setting_line_is_found_within_its_section() {
        assert_eq!(find_setting_line("articles.query", CONFIG_TEXT), Some(3));
        assert_eq!(find_setting_line("boards.hot.score", CONFIG_TEXT), Some(6));
        assert_eq!(find_setting_line("boards.new.window", CONFIG_TEXT), Some(8));
    }

    #[test]
    fn absent_key_falls_back_to_section_header() {
        assert_eq!(find_setting_line("boards.hot.window", CONFIG_TEXT), Some(4));
    }

    #[test]
    fn absent_section_has_no_line() {
        assert_eq!(find_setting_line("redis.url", CONFIG_TEXT), None);
    }

    #[test]
    fn duplicate_rows_share_id_and_group() {
        let mut candidates = Candidates::default();
        for (id, category) in [("1", "a"), ("2", "a"), ("1", "b"), ("1", "a")] {
            let row =
                Candidate { board_mask: 1, category: category.into(), ..Candidate::default() };
            candidates.push(id, &row);
        }
        assert_eq!(find_duplicate_rows(&candidates, |_| OVERALL), [2, 3]);
        assert_eq!(find_duplicate_rows(&candidates, |row| candidates.get_category_id(row)), [3]);
    }
}
