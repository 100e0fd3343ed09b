//! The current order of every list, and its incremental update when articles change.
//!
//! A scan reads only the ranking inputs. The cards of the listed articles are loaded afterwards by
//! id, and the database may have changed in between. To keep each list's order consistent with its
//! cards, the caller runs this loop:
//!
//! 1. Load the articles that changed, or after a scan the [unloaded] ones.
//! 2. Pass them to [`RankingState::apply_updates`], which ranks the affected lists again.
//! 3. If that moved [unloaded] articles into a list, load those and repeat step 2.
//! 4. Call [`RankingState::commit`], which attaches the cards and reports the changed lists.
//!
//! [unloaded]: RankingState::get_unloaded_ids

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::board::Board;
use super::candidates::{Candidate, Candidates, CategoryId, OVERALL, RowIndex};
use super::card::{Article, Card};
use super::id::Id;
use super::limits::{self, CategoryPartition, MAX_CATEGORIES, MAX_ITEMS};
use super::rank::{BoardRanker, ScoredRow};
use super::time::Millis;

/// Identifies a list by its board index and its category, which is [`OVERALL`] for the board's
/// overall list.
pub type ListId = (usize, CategoryId);

/// The contents of one list.
#[derive(Debug, Default)]
pub struct RankedList {
    /// The time at which the scores were evaluated. It is 0 for a category list that has been
    /// empty at every commit.
    pub generated_at: Millis,
    /// The listed rows, highest rank first.
    pub rows: Vec<ScoredRow>,
    /// The card of each element of `rows`. It is empty until the list is committed.
    pub cards: Vec<Arc<Card>>,
}

/// The candidates of one scan, the lists ranked from them, and the listed articles.
pub struct RankingState {
    boards: Arc<[Board]>,
    pub candidates: Candidates,
    /// The articles that have been in a committed list at any time since the scan.
    committed_articles: HashMap<Id, Article>,
    /// The other articles loaded since the last commit. The next commit discards the unlisted ones.
    uncommitted_articles: HashMap<Id, Article>,
    pub lists: BTreeMap<ListId, RankedList>,
    /// The last committed version of each list that has been ranked again since. A list that has
    /// never been committed maps to the default value.
    committed_lists: BTreeMap<ListId, RankedList>,
    /// The categories that get lists, including [`OVERALL`].
    included_categories: HashSet<CategoryId>,
    /// The categories of the scan that get no lists, because of the [`limits`].
    pub excluded_categories: Vec<CategoryId>,
    /// For each board, the number of scanned rows whose score was NaN or infinite.
    pub non_finite_counts: Vec<usize>,
}

impl RankingState {
    /// Ranks every list of every board at `now`. The lists have no cards until the first commit.
    pub fn new(boards: Arc<[Board]>, candidates: Candidates, now: Millis) -> Self {
        let CategoryPartition { mut included, excluded } =
            limits::partition_categories(&candidates, &boards, now);
        included.push(OVERALL);
        let mut state = Self {
            boards,
            candidates,
            committed_articles: HashMap::default(),
            uncommitted_articles: HashMap::default(),
            lists: BTreeMap::new(),
            committed_lists: BTreeMap::new(),
            included_categories: included.iter().copied().collect(),
            excluded_categories: excluded,
            non_finite_counts: Vec::new(),
        };
        for board_index in 0..state.boards.len() {
            let non_finite_count = state.rank_lists(board_index, &included, now);
            state.non_finite_counts.push(non_finite_count);
        }
        state
    }

    /// Returns a [`BoardRanker`] of the current candidates for the board at `board_index`.
    pub fn create_board_ranker(&self, board_index: usize, now: Millis) -> BoardRanker<'_> {
        BoardRanker::new(&self.candidates, &self.boards, board_index, now)
    }

    /// Returns the ids of the listed articles that have not been loaded, and so have no card yet.
    pub fn get_unloaded_ids(&self) -> Vec<Id> {
        // Only a list that was ranked since the last commit can contain an unloaded article.
        let rows = self.committed_lists.keys().flat_map(|list_id| &self.lists[list_id].rows);
        let ids: HashSet<&str> =
            rows.map(|row| self.candidates.get_article_id(row.row_index)).collect();
        ids.into_iter().filter(|id| self.get_article(id).is_none()).map(Id::from).collect()
    }

    /// Stores newly loaded articles, and ranks again at `now` every list that a changed article is
    /// in or could enter. An article with no rows is removed from all lists.
    pub fn apply_updates(&mut self, updates: HashMap<Id, Article>, now: Millis) {
        let mut rows_by_id = self.candidates.find_rows(updates.keys());
        let mut changed_rows_by_id = HashMap::default();
        let mut previous_candidates = Vec::new();
        for (id, article) in updates {
            let mut rows = rows_by_id.remove(&id).unwrap_or_default();
            let old_candidates: Vec<Candidate> = rows
                .iter()
                .map(|row| self.candidates.get_candidate(*row))
                .filter(|candidate| candidate.board_mask != 0)
                .collect();
            let new_candidates: Vec<&Candidate> = article
                .rows
                .iter()
                .map(|(candidate, _)| candidate)
                .filter(|candidate| candidate.board_mask != 0)
                .collect();
            let has_same_candidates =
                old_candidates.iter().all(|old| new_candidates.contains(&old))
                    && new_candidates.iter().all(|new| old_candidates.contains(new));
            if !has_same_candidates {
                self.candidates.replace_rows(&id, &mut rows, &new_candidates);
            }
            // An edit to the card alone, such as a new title, also changes the article's lists.
            if !has_same_candidates || self.get_article(&id).is_some_and(|old| *old != article) {
                changed_rows_by_id.insert(id.clone(), rows);
                previous_candidates.extend(old_candidates);
            }
            match self.committed_articles.get_mut(&id) {
                Some(committed) => *committed = article,
                None => drop(self.uncommitted_articles.insert(id, article)),
            }
        }

        let affected_lists =
            self.find_affected_lists(&changed_rows_by_id, &previous_candidates, now);
        let mut categories_by_board: BTreeMap<usize, Vec<CategoryId>> = BTreeMap::new();
        for (board_index, category) in affected_lists {
            categories_by_board.entry(board_index).or_default().push(category);
        }
        for (board_index, categories) in categories_by_board {
            self.rank_lists(board_index, &categories, now);
        }
    }

    /// Overwrites the formula inputs in `updates` with those that each article was last ranked
    /// with, so that applying the updates does not reorder lists because of the inputs.
    ///
    /// This lets the load loop terminate when an input differs on every read, as `RAND()` does.
    /// Other changes, such as a removal or a new category, still take effect.
    pub fn restore_ranked_inputs(&self, updates: &mut HashMap<Id, Article>) {
        let rows_by_id = self.candidates.find_rows(updates.keys());
        for (id, article) in updates {
            let Some(row) = rows_by_id[id].first() else { continue };
            let ranked_inputs = self.candidates.get_candidate(*row).inputs;
            for (candidate, _) in &mut article.rows {
                candidate.inputs.clone_from(&ranked_inputs);
            }
        }
    }

    /// Attaches cards to the lists ranked since the last commit, and returns those whose visible
    /// content changed. The others keep their previous `generated_at` and scores.
    ///
    /// Call it only when [`Self::get_unloaded_ids`] returns no ids.
    pub fn commit(&mut self) -> Vec<ListId> {
        let mut changed_lists = Vec::new();
        for (list_id, committed) in std::mem::take(&mut self.committed_lists) {
            let Some(mut list) = self.lists.remove(&list_id) else { continue };
            list.cards = list
                .rows
                .iter()
                .filter_map(|row| self.commit_card(list_id, row.row_index))
                .collect();
            match self.revalidate_list(list_id, &committed, &list) {
                Some(rows) => list = RankedList { rows, ..committed },
                None => changed_lists.push(list_id),
            }
            self.lists.insert(list_id, list);
        }
        self.uncommitted_articles = HashMap::default();
        changed_lists
    }

    /// Replaces the board's lists for `categories` with lists ranked at `now`, and saves their
    /// committed versions. Returns the number of rows whose score was not finite.
    fn rank_lists(&mut self, board_index: usize, categories: &[CategoryId], now: Millis) -> usize {
        let result = self.create_board_ranker(board_index, now).rank_categories(categories);
        for (category, rows) in categories.iter().zip(result.lists) {
            let list_id = (board_index, *category);
            let list = RankedList { generated_at: now, rows, cards: Vec::new() };
            let replaced = self.lists.insert(list_id, list);
            self.committed_lists.entry(list_id).or_insert_with(|| replaced.unwrap_or_default());
        }
        result.non_finite_count
    }

    /// Returns the lists that contain a changed article, or that one of its rows could enter.
    /// Includes new categories as a side effect, if the limits allow.
    ///
    /// `previous_candidates` are the values of the changed rows before the update. They identify
    /// the lists that an article may have left.
    fn find_affected_lists(
        &mut self,
        changed_rows_by_id: &HashMap<Id, Vec<RowIndex>>,
        previous_candidates: &[Candidate],
        now: Millis,
    ) -> Vec<ListId> {
        let mut changed_rows_by_list: BTreeMap<ListId, Vec<RowIndex>> = BTreeMap::new();
        for list_id in previous_candidates.iter().flat_map(|old| self.get_list_ids(old)) {
            changed_rows_by_list.entry(list_id).or_default();
        }
        for row in changed_rows_by_id.values().flatten() {
            for list_id in self.get_list_ids(&self.candidates.get_candidate(*row)) {
                changed_rows_by_list.entry(list_id).or_default().push(*row);
            }
        }
        changed_rows_by_list.retain(|(_, category), _| self.try_include_category(*category));
        changed_rows_by_list.retain(|list_id, changed_rows| {
            let Some(list) = self.lists.get(list_id) else { return true };
            let is_changed = |row: &ScoredRow| {
                changed_rows_by_id.contains_key(self.candidates.get_article_id(row.row_index))
            };
            let could_enter_at = |time| {
                self.create_board_ranker(list_id.0, time).could_enter_list(changed_rows, &list.rows)
            };
            // A list that is not ranked again keeps its `generated_at`, so it must also remain
            // correct for that time.
            list.rows.iter().any(is_changed)
                || could_enter_at(now)
                || could_enter_at(list.generated_at)
        });
        changed_rows_by_list.into_keys().collect()
    }

    /// Returns the overall list and the category list of each board in the candidate's board mask.
    /// If the candidate has no category, each overall list appears twice.
    fn get_list_ids(&self, candidate: &Candidate) -> Vec<ListId> {
        let category = self.candidates.find_category_id(&candidate.category);
        (0..self.boards.len())
            .filter(|board_index| candidate.board_mask & (1 << board_index) != 0)
            .flat_map(|board_index| [(board_index, OVERALL), (board_index, category)])
            .collect()
    }

    /// Returns whether `category` gets lists. A category that is not included yet is added if the
    /// limits have not been reached and the scan excluded no category.
    fn try_include_category(&mut self, category: CategoryId) -> bool {
        if self.included_categories.contains(&category) {
            return true;
        }
        let item_count: usize = self.lists.values().map(|list| list.rows.len()).sum();
        let has_capacity =
            self.included_categories.len() <= MAX_CATEGORIES && item_count < MAX_ITEMS;
        has_capacity
            && self.excluded_categories.is_empty()
            && self.included_categories.insert(category)
    }

    /// Checks whether the `committed` version of a list can stay in use instead of `reranked`, so
    /// that clients' cached copies remain valid.
    ///
    /// That requires both versions to have the same cards. In addition, ranking the current
    /// candidates at the committed `generated_at` must reproduce the committed ids, and the scores
    /// too if the board shows them. Returns the rows of that ranking, whose row indexes are up to
    /// date, or `None` if the list has changed.
    fn revalidate_list(
        &self,
        (board_index, category): ListId,
        committed: &RankedList,
        reranked: &RankedList,
    ) -> Option<Vec<ScoredRow>> {
        if committed.cards != reranked.cards {
            return None;
        }
        if committed.cards.is_empty() && committed.generated_at == 0 {
            // The list is new and empty. An empty overall list is published, but an empty category
            // list is not.
            return (category != OVERALL).then(Vec::new);
        }
        let ranking = self.create_board_ranker(board_index, committed.generated_at);
        let rows = ranking.rank_categories(&[category]).lists.pop()?;
        let show_score = self.boards[board_index].show_score;
        let get_visible_values = |row: &ScoredRow| {
            (self.candidates.get_article_id(row.row_index), show_score.then_some(row.score))
        };
        let is_unchanged =
            rows.iter().map(get_visible_values).eq(committed.rows.iter().map(get_visible_values));
        is_unchanged.then_some(rows)
    }

    /// Returns the article `id` if it has been loaded, whether or not it is committed.
    fn get_article(&self, id: &str) -> Option<&Article> {
        self.committed_articles.get(id).or_else(|| self.uncommitted_articles.get(id))
    }

    /// Moves the article of `row` to `committed_articles`, and returns the card that represents
    /// `row` in the list `list_id`.
    fn commit_card(&mut self, list_id: ListId, row: RowIndex) -> Option<Arc<Card>> {
        let id = self.candidates.get_article_id(row);
        self.committed_articles.extend(self.uncommitted_articles.remove_entry(id));
        let card = match self.committed_articles.get(id)?.rows.as_slice() {
            [(_, only_card)] => only_card,
            article_rows => {
                // Several rows may tie with the ranked one. `Article::rows` has a deterministic
                // order, so taking the first of them makes every node show the same card.
                let ranked = self.candidates.get_candidate(row);
                let is_match = |candidate: &Candidate| {
                    (candidate.published_at, candidate.pin, &candidate.inputs)
                        == (ranked.published_at, ranked.pin, &ranked.inputs)
                        && self.get_list_ids(candidate).contains(&list_id)
                };
                &article_rows.iter().find(|(candidate, _)| is_match(candidate))?.1
            }
        };
        Some(card.clone())
    }
}

#[cfg(test)]
mod tests;
