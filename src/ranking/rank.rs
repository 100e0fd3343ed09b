//! Scores candidates and selects the lists of one board.
//!
//! The result always equals that of scoring and sorting every row, but most rows are never scored.
//! Each list has a *threshold*, the sort key that a row must reach to enter it, which rises as rows
//! are inserted. Rows are pruned against the thresholds in three steps:
//!
//! 1. **Block bound.** Evaluating the formula over a block's input ranges, with interval
//!    arithmetic, gives an upper bound on the scores of its rows. Blocks are visited in descending
//!    order of this bound so that the thresholds rise early, and a block whose bound is below every
//!    threshold is skipped.
//! 2. **Range fractions.** A single outlier can make the bound of a whole block high. So the bound
//!    is computed again over only the lowest quarter of each input range, and then over smaller
//!    fractions. If one of these bounds is below every threshold, only the rows with an input
//!    above that fraction of its range remain.
//! 3. **Row check.** A remaining row is scored only if it is eligible, and the block's bound meets
//!    the thresholds of the row's own lists and author.

use std::cmp::Ordering;

use super::board::Board;
use super::candidates::{Block, Candidates, CategoryId, OVERALL, RowIndex, join_row_index};
use super::formula::Variable;
use super::time::Millis;
pub use super::top_k::ScoredRow;
use super::top_k::{SortKey, TopK};

/// The fractions of a block's input ranges that pruning tries, largest first. Counters have
/// long-tailed distributions, so most rows lie in a small fraction at the low end of a range.
const RANGE_FRACTIONS: [f64; 3] = [1.0 / 4.0, 1.0 / 16.0, 1.0 / 64.0];

/// Scores and ranks the candidates for one board at one point in time.
#[derive(Clone, Copy)]
pub struct BoardRanker<'a> {
    candidates: &'a Candidates,
    board: &'a Board,
    /// The board's bit in [`super::candidates::Candidate::board_mask`].
    board_bit: u32,
    now: Millis,
}

/// The result of [`BoardRanker::rank_categories`].
pub struct RankingResult {
    /// One list for each requested category, in request order. Each has its highest rank first.
    pub lists: Vec<Vec<ScoredRow>>,
    /// The number of rows that were scored but omitted, because their score is NaN or infinite.
    pub non_finite_count: usize,
}

impl<'a> BoardRanker<'a> {
    pub fn new(
        candidates: &'a Candidates,
        boards: &'a [Board],
        board_index: usize,
        now: Millis,
    ) -> Self {
        Self { candidates, board: &boards[board_index], board_bit: 1 << board_index, now }
    }

    /// Computes the list of each of `categories` in one pass over the candidates. [`OVERALL`]
    /// requests the overall list. The [module documentation](self) describes the pruning steps.
    pub fn rank_categories(&self, categories: &[CategoryId]) -> RankingResult {
        let mut lists: Vec<_> =
            categories.iter().map(|_| TopK::new(self.board, self.candidates)).collect();
        let mut list_index_by_category = vec![None; self.candidates.category_count()];
        for (list_index, category) in categories.iter().enumerate() {
            list_index_by_category[*category as usize] = Some(list_index as u32);
        }
        // Rows with no category also have the id `OVERALL`. Clearing its entry prevents them from
        // being inserted into the overall list twice.
        let overall_list_index = list_index_by_category[OVERALL as usize].take();

        let input_indexes = self.board.formula.collect_input_indexes();
        let mut non_finite_count = 0;
        let mut offsets = Vec::new();
        for (block_index, upper_bound) in self.sort_blocks_by_upper_bound() {
            let block = &self.candidates.blocks[block_index];

            // Step 1: block bound.
            let is_below_all_thresholds =
                |score: f64| lists.iter().all(|list| (block.max_pin, score) < list.threshold);
            if is_below_all_thresholds(upper_bound) {
                continue;
            }
            offsets.clear();
            offsets.extend(0..block.len());

            // Step 2: range fractions.
            if let Some(fraction) = RANGE_FRACTIONS.into_iter().find(|fraction| {
                is_below_all_thresholds(self.compute_score_upper_bound(block, *fraction))
            }) {
                let compute_cutoff = |input_index| {
                    let range = block.get_variable_range(Variable::Input(input_index), self.now);
                    range.take_lower_fraction(fraction).high
                };
                let cutoffs: Vec<_> =
                    input_indexes.iter().map(|index| (*index, compute_cutoff(*index))).collect();
                offsets.retain(|offset| {
                    cutoffs
                        .iter()
                        .any(|(index, cutoff)| block.get_inputs(*offset)[*index] > *cutoff)
                });
            }

            // Step 3: row check.
            let get_list_indexes = |offset: usize| {
                [overall_list_index, list_index_by_category[block.category_ids[offset] as usize]]
            };
            offsets.retain(|&offset| {
                let best_case = self.build_scored_row(block_index, block, offset, upper_bound);
                let could_enter = |list_index: u32| {
                    lists[list_index as usize]
                        .meets_thresholds(best_case.sort_key(), best_case.author_hash)
                };
                let [overall, category] = get_list_indexes(offset);
                (overall.is_some_and(could_enter) || category.is_some_and(could_enter))
                    && self.is_eligible(block, offset)
            });

            for (&offset, score) in offsets.iter().zip(self.compute_scores(block, &offsets)) {
                if !score.is_finite() {
                    non_finite_count += 1;
                    continue;
                }
                let row = self.build_scored_row(block_index, block, offset, score);
                for list_index in get_list_indexes(offset).into_iter().flatten() {
                    lists[list_index as usize].insert(row);
                }
            }
        }
        let lists = lists.into_iter().map(TopK::into_sorted_rows).collect();
        RankingResult { lists, non_finite_count }
    }

    /// Scores one row. Returns `None` if it is not eligible or its score is not finite.
    pub fn score_row(&self, row_index: RowIndex) -> Option<ScoredRow> {
        let (block, offset) = self.candidates.locate_row(row_index);
        let score =
            self.is_eligible(block, offset).then(|| self.compute_scores(block, &[offset])[0])?;
        score
            .is_finite()
            .then(|| ScoredRow { row_index, ..self.build_scored_row(0, block, offset, score) })
    }

    /// Returns whether any of `rows` could enter `list`, a list ranked earlier from the same
    /// candidates. The listed rows are scored again at this ranking's time for the comparison.
    ///
    /// The check is conservative. It ignores tie-breaking and `per_author`, so it can return `true`
    /// for a row that would not be listed.
    pub fn could_enter_list(&self, rows: &[RowIndex], list: &[ScoredRow]) -> bool {
        let compute_key = |row: RowIndex| self.score_row(row).map(|scored| scored.sort_key());
        let max_key = |left: SortKey, right: SortKey| if right > left { right } else { left };
        let Some(best_key) = rows.iter().filter_map(|row| compute_key(*row)).reduce(max_key) else {
            return false;
        };
        // A listed row that is no longer eligible has the key `None`, which is below any `Some`.
        list.len() < self.board.size
            || list.iter().rev().any(|listed| compute_key(listed.row_index) <= Some(best_key))
    }

    /// Returns every eligible row of `category` that outranks `target`, in storage order. Neither
    /// `size` nor `per_author` is applied, and an article may appear more than once.
    pub fn find_rows_above(&self, target: &ScoredRow, category: CategoryId) -> Vec<ScoredRow> {
        let mut rows_above = Vec::new();
        for (block_index, block) in self.candidates.blocks.iter().enumerate() {
            let is_in_category =
                |offset: &usize| category == OVERALL || block.category_ids[*offset] == category;
            let offsets: Vec<_> =
                self.iter_eligible_offsets(block).filter(is_in_category).collect();
            let rows = offsets
                .iter()
                .zip(self.compute_scores(block, &offsets))
                .map(|(offset, score)| self.build_scored_row(block_index, block, *offset, score));
            rows_above.extend(rows.filter(|row| {
                row.score.is_finite() && row.compare_rank(target, self.candidates) == Ordering::Less
            }));
        }
        rows_above
    }

    /// Returns the number of eligible rows in each category, indexed by [`CategoryId`]. The element
    /// at [`OVERALL`] counts only the rows that have no category.
    pub fn count_rows_by_category(&self) -> Vec<usize> {
        let mut row_counts = vec![0; self.candidates.category_count()];
        for block in &self.candidates.blocks {
            self.iter_eligible_offsets(block)
                .for_each(|offset| row_counts[block.category_ids[offset] as usize] += 1);
        }
        row_counts
    }

    /// Returns an upper bound on the scores of the rows of `block` whose inputs all lie in the
    /// lowest `fraction` of their ranges. A `fraction` of 1 covers every row.
    ///
    /// Returns infinity if the formula has no finite bound there, so that the rows are scored.
    fn compute_score_upper_bound(&self, block: &Block, fraction: f64) -> f64 {
        let bounds = self.board.formula.compute_bounds(&|variable| match variable {
            Variable::Input(_) => {
                block.get_variable_range(variable, self.now).take_lower_fraction(fraction)
            }
            _ => block.get_variable_range(variable, self.now),
        });
        bounds.map_or(f64::INFINITY, |bounds| bounds.high)
    }

    /// Returns the index and score upper bound of every block, highest bound first.
    fn sort_blocks_by_upper_bound(&self) -> Vec<(usize, f64)> {
        let compute_bound = |block| self.compute_score_upper_bound(block, 1.0);
        // Among equal bounds, later blocks come first, because they usually have newer articles.
        let mut blocks: Vec<_> =
            self.candidates.blocks.iter().map(compute_bound).enumerate().rev().collect();
        blocks.sort_by(|left, right| right.1.total_cmp(&left.1));
        blocks
    }

    fn iter_eligible_offsets(&self, block: &Block) -> impl Iterator<Item = usize> {
        (0..block.len()).filter(move |offset| self.is_eligible(block, *offset))
    }

    /// Returns whether the row at `offset` passes the board's `where` condition and date filter.
    #[inline]
    fn is_eligible(&self, block: &Block, offset: usize) -> bool {
        block.board_masks[offset] & self.board_bit != 0
            && self.board.is_date_eligible(
                block.published_at[offset],
                block.get_pin(offset),
                self.now,
            )
    }

    /// Evaluates the board's formula for the rows at `offsets`, and returns one score for each.
    fn compute_scores(&self, block: &Block, offsets: &[usize]) -> Vec<f64> {
        self.board.formula.evaluate_batch(offsets.len(), &|variable| {
            let evaluate_at = |&offset: &usize| {
                variable.evaluate(block.published_at[offset], block.get_inputs(offset), self.now)
            };
            offsets.iter().map(evaluate_at).collect()
        })
    }

    /// Combines `score` with the stored values of the row at `offset`.
    #[inline]
    fn build_scored_row(
        &self,
        block_index: usize,
        block: &Block,
        offset: usize,
        score: f64,
    ) -> ScoredRow {
        let pin = block.get_pin(offset);
        ScoredRow {
            row_index: join_row_index(block_index, offset),
            id_tag: block.id_tags[offset],
            pin,
            // Adding 0.0 normalizes -0.0 to 0.0.
            score: score + 0.0,
            published_at: block.published_at[offset],
            author_hash: if pin > 0.0 { 0 } else { block.get_author_hash(offset) },
        }
    }
}
