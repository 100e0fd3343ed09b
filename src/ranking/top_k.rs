//! The order of a list, and top-k selection over a stream of scored rows.

use std::cmp::Ordering;

use foldhash::{HashMap, HashSet};

use super::board::Board;
use super::candidates::{Candidates, RowIndex};
use super::id;
use super::time::Millis;

/// A row's `(pin, score)`, compared lexicographically. A greater key ranks higher.
pub type SortKey = (f64, f64);

/// A key that is less than the key of every row with a finite score.
const MIN_SORT_KEY: SortKey = (0.0, f64::NEG_INFINITY);

/// A candidate row with its score on one board, and the other values that determine its rank.
#[derive(Debug, Clone, Copy)]
pub struct ScoredRow {
    pub row_index: RowIndex,
    /// A 16-bit hash of the article id, for detecting duplicate ids cheaply.
    pub(super) id_tag: u16,
    pub pin: f64,
    pub score: f64,
    pub published_at: Millis,
    /// The author whose `per_author` limit this row counts against. It is 0 if the row is exempt,
    /// because it is pinned or has no author.
    pub author_hash: u64,
}

impl ScoredRow {
    pub fn sort_key(&self) -> SortKey {
        (self.pin, self.score)
    }

    /// Compares two rows in list order: `Less` means that `self` ranks above `other`.
    ///
    /// Rows are ordered by pin, then score, then publication time, then id, all descending.
    #[inline]
    pub fn compare_rank(&self, other: &Self, candidates: &Candidates) -> Ordering {
        // Fast path for the common case, in a form that compiles to a branchless comparison.
        if self.pin == other.pin && self.score != other.score {
            return if self.score > other.score { Ordering::Less } else { Ordering::Greater };
        }
        self.compare_all_keys(other, candidates)
    }

    /// The slow path of [`Self::compare_rank`], for rows with different pins or equal scores.
    #[cold]
    fn compare_all_keys(&self, other: &Self, candidates: &Candidates) -> Ordering {
        let key_order = other.sort_key().partial_cmp(&self.sort_key()).unwrap_or(Ordering::Equal);
        key_order.then(other.published_at.cmp(&self.published_at)).then_with(|| {
            let self_id = candidates.get_article_id(self.row_index);
            let other_id = candidates.get_article_id(other.row_index);
            if candidates.has_numeric_ids {
                id::compare_integers(other_id, self_id)
            } else {
                other_id.cmp(self_id)
            }
        })
    }
}

/// Selects the `board.size` highest-ranked rows of a stream, with at most one row for each article
/// id and at most `board.per_author` rows for each author.
///
/// Rows are appended to a buffer, which is pruned whenever it reaches about twice `board.size`.
/// Each pruning updates the thresholds, which reject most later rows without buffering them.
pub(super) struct TopK<'a> {
    board: &'a Board,
    candidates: &'a Candidates,
    rows: Vec<ScoredRow>,
    /// The key of the list's last row at the latest pruning, or [`MIN_SORT_KEY`] if the list was
    /// not full. A row with a lower key cannot enter the list.
    pub threshold: SortKey,
    /// For each author who has reached `per_author`, the key of that author's last listed row.
    author_thresholds: HashMap<u64, SortKey>,
}

impl<'a> TopK<'a> {
    pub fn new(board: &'a Board, candidates: &'a Candidates) -> Self {
        let author_thresholds = HashMap::default();
        Self { board, candidates, rows: Vec::new(), threshold: MIN_SORT_KEY, author_thresholds }
    }

    /// Returns whether a row with this key and author could still enter the list. A key equal to a
    /// threshold passes, because the row may win the tie.
    #[inline]
    pub fn meets_thresholds(&self, key: SortKey, author_hash: u64) -> bool {
        key >= self.threshold
            && self.author_thresholds.get(&author_hash).is_none_or(|threshold| key >= *threshold)
    }

    /// Buffers `row` if it meets the thresholds, and prunes the buffer if that fills it.
    #[inline]
    pub fn insert(&mut self, row: ScoredRow) {
        if self.meets_thresholds(row.sort_key(), row.author_hash) {
            self.rows.push(row);
            if self.rows.len() >= 2 * self.board.size + 16 {
                self.prune_buffer();
            }
        }
    }

    /// Returns the selected rows, highest rank first.
    pub fn into_sorted_rows(mut self) -> Vec<ScoredRow> {
        self.prune_buffer();
        self.rows.sort_unstable_by(|left, right| left.compare_rank(right, self.candidates));
        self.rows.shrink_to_fit();
        self.rows
    }

    /// Keeps only the rows that would be listed if the stream ended now, and updates the
    /// thresholds.
    ///
    /// A discarded row can never be needed again: a later row can displace one of the rows that
    /// outrank it only by outranking it too.
    fn prune_buffer(&mut self) {
        let last_index = self.board.size - 1;
        if self.rows.len() > last_index && self.board.per_author.is_none() {
            // A linear-time selection is sufficient unless the selected rows repeat an id.
            self.rows.select_nth_unstable_by(last_index, |left, right| {
                left.compare_rank(right, self.candidates)
            });
            let mut is_new_id = new_duplicate_id_filter(self.candidates, self.board.size);
            if self.rows[..=last_index].iter().all(&mut is_new_id) {
                self.rows.truncate(last_index + 1);
                self.threshold = self.rows[last_index].sort_key();
                return;
            }
        }
        self.sort_and_apply_limits();
        self.threshold = self.rows.get(last_index).map_or(MIN_SORT_KEY, ScoredRow::sort_key);
    }

    /// Sorts the buffer, then removes repeated ids and the rows that exceed `per_author` or
    /// `size`. Rebuilds `author_thresholds` from the remaining rows.
    fn sort_and_apply_limits(&mut self) {
        let Self { board, candidates, rows, author_thresholds, .. } = self;
        // The stable sort is faster here: it detects the sorted prefix left by the previous call.
        rows.sort_by(|left, right| left.compare_rank(right, candidates));
        let mut is_new_id = new_duplicate_id_filter(candidates, board.size);
        let mut counts_by_author: HashMap<u64, usize> = HashMap::default();
        let mut retained_count = 0;
        author_thresholds.clear();
        rows.retain(|row| {
            if retained_count == board.size || !is_new_id(row) {
                return false;
            }
            if let Some(author_limit) = board.per_author.filter(|_| row.author_hash != 0) {
                let author_row_count = counts_by_author.entry(row.author_hash).or_default();
                *author_row_count += 1;
                match (*author_row_count).cmp(&author_limit) {
                    Ordering::Less => {}
                    Ordering::Equal => {
                        author_thresholds.insert(row.author_hash, row.sort_key());
                    }
                    Ordering::Greater => return false,
                }
            }
            retained_count += 1;
            true
        });
    }
}

/// Returns a predicate that is true for the first row it receives of each article id, and false
/// for the article's other rows. `capacity` is the expected number of distinct ids.
///
/// Reading an id's text usually causes a CPU cache miss, so the predicate compares id tags first
/// and reads the text only when two rows have the same tag.
fn new_duplicate_id_filter(
    candidates: &Candidates,
    capacity: usize,
) -> impl FnMut(&ScoredRow) -> bool {
    let mut first_row_by_tag = HashMap::with_capacity_and_hasher(capacity, Default::default());
    let mut colliding_ids = HashSet::default();
    move |row| {
        let first_row = *first_row_by_tag.entry(row.id_tag).or_insert(row.row_index);
        first_row == row.row_index
            || (candidates.get_article_id(first_row) != candidates.get_article_id(row.row_index)
                && colliding_ids.insert(candidates.get_article_id(row.row_index)))
    }
}
