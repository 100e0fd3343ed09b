//! Limits on the number and size of lists, and the selection of categories when they are exceeded.

use std::cmp::Reverse;

use super::board::Board;
use super::candidates::{Candidates, CategoryId, OVERALL};
use super::rank::BoardRanker;
use super::time::Millis;

/// The maximum number of boards. Each takes one bit of a candidate's `board_mask`.
pub const MAX_BOARDS: usize = 32;
/// The maximum value of a board's `size` setting.
pub const MAX_LIST_SIZE: usize = 1000;
/// The maximum number of categories that have lists.
pub const MAX_CATEGORIES: usize = 1000;
/// The maximum number of items in all lists together.
pub const MAX_ITEMS: usize = 200_000;

/// The result of [`partition_categories`]. Neither field contains [`OVERALL`].
pub(super) struct CategoryPartition {
    /// The categories that get lists.
    pub included: Vec<CategoryId>,
    /// The categories that have eligible rows but get no lists, because of the limits.
    pub excluded: Vec<CategoryId>,
}

/// Selects the categories that get lists.
///
/// Categories are included in descending order of their eligible row count, with ties broken by
/// name, until the next one would exceed [`MAX_CATEGORIES`] or [`MAX_ITEMS`].
pub(super) fn partition_categories(
    candidates: &Candidates,
    boards: &[Board],
    now: Millis,
) -> CategoryPartition {
    let mut included: Vec<CategoryId> =
        (OVERALL + 1..candidates.category_count() as CategoryId).collect();
    if fits_within_limits(included.len(), boards) {
        return CategoryPartition { included, excluded: Vec::new() };
    }

    // Both vectors are indexed by category id and summed over all boards.
    let mut row_counts = vec![0; candidates.category_count()];
    let mut item_counts = row_counts.clone();
    // The overall lists always exist, so their items are counted first.
    let mut total_item_count = 0;
    for (board_index, board) in boards.iter().enumerate() {
        let board_row_counts =
            BoardRanker::new(candidates, boards, board_index, now).count_rows_by_category();
        total_item_count += board.size.min(board_row_counts.iter().sum());
        for (category, row_count) in board_row_counts.into_iter().enumerate() {
            row_counts[category] += row_count;
            item_counts[category] += row_count.min(board.size);
        }
    }

    included.retain(|category| row_counts[*category as usize] > 0);
    included.sort_by_key(|category| {
        (Reverse(row_counts[*category as usize]), candidates.category_name(*category))
    });
    let within_limits = included.iter().take(MAX_CATEGORIES).take_while(|category| {
        total_item_count += item_counts[**category as usize];
        total_item_count <= MAX_ITEMS
    });
    let excluded = included.split_off(within_limits.count());
    CategoryPartition { included, excluded }
}

/// Returns whether `category_count` categories and the overall lists are within the limits even if
/// every list is full.
fn fits_within_limits(category_count: usize, boards: &[Board]) -> bool {
    let items_per_category: usize = boards.iter().map(|board| board.size).sum();
    category_count <= MAX_CATEGORIES && (category_count + 1) * items_per_category <= MAX_ITEMS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ranking::candidates::Candidate;
    use crate::ranking::formula::Formula;

    /// Partitions categories with the given names and row counts for `board_count` boards of the
    /// maximum size, and returns the names of the excluded ones.
    fn find_excluded_names(row_counts: &[(String, usize)], board_count: usize) -> Vec<String> {
        let board = Board {
            name: "hot".into(),
            formula: Formula::parse("1", &mut Vec::new()).unwrap(),
            size: MAX_LIST_SIZE,
            show_score: false,
            window: None,
            condition: None,
            per_author: None,
        };
        let mut candidates = Candidates::default();
        for (name, row_count) in row_counts {
            let row = Candidate { board_mask: !0, category: name.clone(), ..Candidate::default() };
            for index in 0..*row_count {
                candidates.push(&format!("{name}-{index}"), &row);
            }
        }
        let partition = partition_categories(&candidates, &vec![board; board_count], 0);
        assert_eq!(partition.included.len() + partition.excluded.len(), row_counts.len());
        partition.excluded.iter().map(|id| candidates.category_name(*id).to_owned()).collect()
    }

    #[test]
    fn category_limit_excludes_smallest_categories_with_ties_by_name() {
        let mut row_counts: Vec<_> =
            (0..MAX_CATEGORIES).rev().map(|index| (format!("{index:04}"), 1)).collect();
        assert!(find_excluded_names(&row_counts, 1).is_empty());
        row_counts.push(("largest".into(), 2));
        assert_eq!(find_excluded_names(&row_counts, 1), ["0999"]);
    }

    #[test]
    fn item_limit_counts_overall_and_category_lists_of_all_boards() {
        // On 25 boards, the overall lists and seven full categories have exactly 200,000 items.
        let mut row_counts: Vec<_> =
            (0..7).map(|index| (index.to_string(), MAX_LIST_SIZE)).collect();
        row_counts.insert(0, ("smallest".into(), 1));
        assert_eq!(find_excluded_names(&row_counts, 25), ["smallest"]);
    }
}
