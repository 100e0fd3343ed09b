//! `hotlist explain`: shows one article's inputs, score and rank on each board, or the reason why
//! it is not listed.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;

use super::report::{
    self, CompletedScan, LIST_HEADINGS, format_count, format_duration, format_number, format_table,
    strip_control_characters, truncate_title,
};
use crate::config::Config;
use crate::ranker::refresh::patch_ranking;
use crate::ranking::Millis;
use crate::ranking::board::Board;
use crate::ranking::candidates::{Candidate, CategoryId, OVERALL, RowIndex};
use crate::ranking::card::Article;
use crate::ranking::id::{self, Id, MAX_ID_BYTES};
use crate::ranking::rank::{BoardRanker, ScoredRow};
use crate::ranking::state::RankingState;

/// Runs the command for the article `id`, on the board `board_name` or by default on all boards.
pub async fn run(config_path: &Path, id: &str, board_name: Option<&str>) -> Result<()> {
    let config = Arc::new(Config::load(config_path)?);
    let articles = &config.articles;
    let describe_unknown_board =
        || format!("--board: no such board; the boards are {}", articles.format_board_names());
    let selected_board_index = board_name
        .map(|name| articles.find_board(name).with_context(describe_unknown_board))
        .transpose()?;
    ensure!(
        id::is_valid(id),
        "the article id must be 1 to {MAX_ID_BYTES} bytes long, but has {} bytes",
        id.len()
    );

    let id = Id::from(id);
    let CompletedScan { source, mut state, .. } = report::run_scan(&config).await?;
    // The scan omits articles that no board could list, so this one is also loaded by id.
    let lookup = async {
        patch_ranking(&mut state, &source, vec![id.clone()]).await?;
        source.look_up_articles(std::slice::from_ref(&id)).await
    };
    let article =
        lookup.await.context(config.database.to_string())?.remove(&id).unwrap_or_default();
    source.close_idle_connections().await;

    let now = source.now();
    let mut output = String::new();
    write_article_summary(&mut output, &id, &article)?;
    if let Some((first_candidate, _)) = article.rows.first() {
        let rows = state.candidates.find_rows([&id].into_iter()).remove(&id).unwrap_or_default();
        for (board_index, board) in articles.boards.iter().enumerate() {
            if selected_board_index.is_some_and(|selected| selected != board_index) {
                continue;
            }
            let explanation = BoardExplanation {
                config: &config,
                state: &state,
                ranking: state.create_board_ranker(board_index, now),
                board,
                board_index,
                article_id: &id,
                article_rows: &rows,
                now,
            };
            let fallback_candidate = article
                .rows
                .iter()
                .map(|(candidate, _)| candidate)
                .find(|candidate| candidate.board_mask & (1 << board_index) != 0)
                .unwrap_or(first_candidate);
            explanation.write_section(&mut output, fallback_candidate)?;
        }
    }
    report::print_report(&output)
}

/// Writes the article's title, date and categories, or that the query does not return it, and then
/// the reason for each of its skipped rows.
fn write_article_summary(output: &mut String, id: &str, article: &Article) -> Result<()> {
    let id = strip_control_characters(id);
    match &article.card {
        Some(card) => {
            writeln!(output, "Article {id}: {}", strip_control_characters(&card.title))?;
            let categories: String = card
                .categories
                .iter()
                .map(|name| format!(", in {}", strip_control_characters(name)))
                .collect();
            writeln!(output, "Published {:?}{categories}", card.published_at)?;
        }
        None if article.skip_reasons.is_empty() => writeln!(
            output,
            "Article {id} is not listed: articles.query does not return it. It does not exist, or \
             the query leaves it out as a draft or hidden. Ids match exactly."
        )?,
        None => {}
    }
    let prefix =
        if article.rows.is_empty() { "It is not listed: its row is" } else { "One of its rows is" };
    for reason in &article.skip_reasons {
        writeln!(output, "{prefix} skipped, because {reason}.")?;
    }
    Ok(())
}

/// Explains the rank of one article on one board.
struct BoardExplanation<'a> {
    config: &'a Config,
    state: &'a RankingState,
    ranking: BoardRanker<'a>,
    board: &'a Board,
    board_index: usize,
    article_id: &'a str,
    /// The article's rows in `state.candidates`.
    article_rows: &'a [RowIndex],
    now: Millis,
}

impl BoardExplanation<'_> {
    /// Writes the board's section of the report: the article's overall rank, its score steps,
    /// its neighbors, and its rank in each of its categories.
    ///
    /// If none of the article's rows has a score, explains why `fallback_candidate` has none.
    fn write_section(&self, output: &mut String, fallback_candidate: &Candidate) -> Result<()> {
        let board_name = &self.board.name;
        let Some(best_row) = self.find_best_row(OVERALL) else {
            let reason = self.describe_missing_score(fallback_candidate);
            writeln!(output, "\nBoard {board_name}: not listed, because {reason}.")?;
            writeln!(output, "{}", self.format_score_steps(fallback_candidate))?;
            return Ok(());
        };
        let candidate = self.state.candidates.get_candidate(best_row.row_index);
        let list = self.compute_list(OVERALL);
        writeln!(
            output,
            "\nBoard {board_name}: {}.",
            self.describe_rank(&best_row, &list, OVERALL)
        )?;
        writeln!(output, "{}", self.format_score_steps(&candidate))?;
        writeln!(output, "{}", self.format_neighbors(&best_row, &list))?;
        self.write_gap_to_row_above(output, &best_row, &list, &candidate)?;
        self.write_category_ranks(output)
    }

    /// Writes one line for each of the article's categories, in order of name.
    fn write_category_ranks(&self, output: &mut String) -> Result<()> {
        let candidates = &self.state.candidates;
        let mut categories: Vec<_> =
            self.article_rows.iter().map(|row| candidates.get_category_id(*row)).collect();
        categories.sort_by_key(|category| candidates.category_name(*category));
        categories.dedup();
        for category in categories.into_iter().filter(|category| *category != OVERALL) {
            let description = match self.find_best_row(category) {
                _ if self.state.excluded_categories.contains(&category) => {
                    "not listed: the category exceeds the limit on categories or on items"
                        .to_owned()
                }
                Some(row) => self.describe_rank(&row, &self.compute_list(category), category),
                None => "not listed: its row in this category is not on this board".to_owned(),
            };
            let category_name = strip_control_characters(candidates.category_name(category));
            writeln!(output, "In {category_name}: {description}.")?;
        }
        Ok(())
    }

    /// Ranks the board's list for `category` at `self.now`.
    fn compute_list(&self, category: CategoryId) -> Vec<ScoredRow> {
        self.ranking.rank_categories(&[category]).lists.concat()
    }

    /// Returns the article's highest-ranked row in `category`, or `None` if it has no eligible row
    /// with a finite score there.
    fn find_best_row(&self, category: CategoryId) -> Option<ScoredRow> {
        let candidates = &self.state.candidates;
        self.article_rows
            .iter()
            .filter(|row| category == OVERALL || candidates.get_category_id(**row) == category)
            .filter_map(|row| self.ranking.score_row(*row))
            .min_by(|left, right| left.compare_rank(right, candidates))
    }

    /// Returns the 0-based index of the article in `list`, or `None` if it is not listed.
    fn find_list_index(&self, list: &[ScoredRow]) -> Option<usize> {
        list.iter().position(|row| self.get_article_id(row) == self.article_id)
    }

    fn get_article_id(&self, row: &ScoredRow) -> &str {
        self.state.candidates.get_article_id(row.row_index)
    }

    /// Returns the reason why `candidate` has no score on this board, as a clause.
    fn describe_missing_score(&self, candidate: &Candidate) -> String {
        let age = self.now - candidate.published_at;
        let is_date_eligible =
            self.board.is_date_eligible(candidate.published_at, candidate.pin, self.now);
        match (&self.board.condition, self.board.window) {
            _ if age < 0 => format!("it is dated {} in the future", format_duration(-age)),
            (Some(condition), _) if candidate.board_mask & (1 << self.board_index) == 0 => {
                format!("it does not meet `where`: {condition}")
            }
            (_, Some(window)) if !is_date_eligible => format!(
                "it is {} old, outside the `window` of {}",
                format_duration(age),
                format_duration(window)
            ),
            _ => "its score is not finite".to_owned(),
        }
    }

    /// Describes the article's rank in `list`, or whether `per_author` or `size` excludes it. `row`
    /// is the article's best row in `category`.
    fn describe_rank(&self, row: &ScoredRow, list: &[ScoredRow], category: CategoryId) -> String {
        if let Some(index) = self.find_list_index(list) {
            let pin_suffix = if row.pin > 0.0 {
                format!(", with pin {}", format_number(row.pin))
            } else {
                String::new()
            };
            return format!("rank {} of {}{pin_suffix}", index + 1, list.len());
        }
        let rows_above = self.ranking.find_rows_above(row, category);
        let same_author_count = self.count_distinct_articles(
            rows_above
                .iter()
                .filter(|other| row.author_hash != 0 && other.author_hash == row.author_hash),
        );
        match self.board.per_author.filter(|limit| same_author_count >= *limit) {
            Some(limit) => format!(
                "not listed, because its author has {} above it and `per_author` is {limit}",
                format_count(same_author_count, "article")
            ),
            None => format!(
                "not listed, because its rank would be {} and `size` is {}",
                self.count_distinct_articles(&rows_above) + 1,
                self.board.size
            ),
        }
    }

    fn count_distinct_articles<'r>(&self, rows: impl IntoIterator<Item = &'r ScoredRow>) -> usize {
        rows.into_iter().map(|row| self.get_article_id(row)).collect::<HashSet<_>>().len()
    }

    /// Formats a table with the value of each subexpression of the formula, and the final score.
    fn format_score_steps(&self, candidate: &Candidate) -> String {
        let formula = &self.board.formula;
        let collapse_whitespace =
            |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let score = formula.evaluate(candidate.published_at, &candidate.inputs, self.now);
        let table_rows = formula
            .evaluate_steps(candidate.published_at, &candidate.inputs, self.now)
            .into_iter()
            .map(|(text, value)| [collapse_whitespace(text), format_number(value)])
            .chain([["= score".to_owned(), format_number(score)]]);
        format_table(["step", ">value"], table_rows)
    }

    /// Formats a table of the article's `row` with the rows directly above and below it in `list`.
    /// An unlisted article is shown after the last row, with no rank.
    fn format_neighbors(&self, row: &ScoredRow, list: &[ScoredRow]) -> String {
        let list_index = self.find_list_index(list);
        let index = list_index.unwrap_or(list.len());
        let listed_rows = list
            .iter()
            .zip(1_usize..)
            .skip(index.saturating_sub(1))
            .take(if index == 0 { 2 } else { 3 })
            .map(|(listed, rank)| (listed, rank.to_string()));
        let unlisted_row = list_index.is_none().then(|| (row, "-".to_owned()));
        let table_rows = listed_rows.chain(unlisted_row).map(|(row, rank)| {
            let id = self.get_article_id(row);
            let title = if id == self.article_id {
                "◀ this article".to_owned()
            } else {
                self.find_title(id).map(truncate_title).unwrap_or_default()
            };
            let age = format_duration(self.now - row.published_at);
            [rank, format_number(row.score), age, id.to_owned(), title]
        });
        format_table(LIST_HEADINGS, table_rows)
    }

    /// Returns the title of the article `id`, if any committed list has its card.
    fn find_title(&self, id: &str) -> Option<&str> {
        let mut cards = self.state.lists.values().flat_map(|list| &list.cards);
        cards.find(|card| *card.id == *id).map(|card| card.title.as_str())
    }

    /// Writes why the row directly above the article in `list` outranks it: a higher pin, a tie
    /// that it wins, or a higher score, with the input values that would exceed that score.
    ///
    /// An unlisted article is compared with the last row. Writes nothing for the first article.
    fn write_gap_to_row_above(
        &self,
        output: &mut String,
        row: &ScoredRow,
        list: &[ScoredRow],
        candidate: &Candidate,
    ) -> Result<()> {
        // The article's 0-based index equals the 1-based rank of the row above it.
        let rank_above = self.find_list_index(list).unwrap_or(list.len());
        let Some(row_above) = list[..rank_above].last() else { return Ok(()) };
        if row_above.pin > row.pin {
            writeln!(output, "Rank {rank_above} has a higher pin, which no score can outrank.")?;
        } else if row_above.score == row.score {
            writeln!(
                output,
                "Rank {rank_above} has the same score. Ties go to the newer article, then the \
                 greater id."
            )?;
        } else if row_above.score > row.score {
            let input_names = self.config.articles.inputs.iter().enumerate();
            let alternatives: Vec<_> = input_names
                .filter_map(|(input_index, name)| {
                    let required =
                        self.find_required_input(candidate, input_index, row_above.score)?;
                    let current = format_number(candidate.inputs[input_index]);
                    Some(format!("{name} at {} (now {current})", format_number(required)))
                })
                .collect();
            if !alternatives.is_empty() {
                let alternatives = alternatives.join(", or ");
                writeln!(
                    output,
                    "It would exceed the score of rank {rank_above} with {alternatives}."
                )?;
            }
        }
        Ok(())
    }

    /// Returns the value that the input at `input_index` must be raised to, by an integer
    /// increment, for the score to exceed `target_score`.
    ///
    /// Doubles the increment until it is sufficient, then bisects, so the result is the smallest
    /// such value if the score increases with the input. Returns `None` if no power of two below
    /// 2^40 is sufficient.
    fn find_required_input(
        &self,
        candidate: &Candidate,
        input_index: usize,
        target_score: f64,
    ) -> Option<f64> {
        let exceeds_target = |increment: u64| {
            let mut inputs = candidate.inputs.clone();
            inputs[input_index] += increment as f64;
            self.board.formula.evaluate(candidate.published_at, &inputs, self.now) > target_score
        };
        let mut sufficient =
            (0..40).map(|exponent| 1 << exponent).find(|increment| exceeds_target(*increment))?;
        let mut insufficient = sufficient / 2;
        while sufficient - insufficient > 1 {
            let midpoint = insufficient.midpoint(sufficient);
            if exceeds_target(midpoint) {
                sufficient = midpoint;
            } else {
                insufficient = midpoint;
            }
        }
        Some(candidate.inputs[input_index] + sufficient as f64)
    }
}
