//! A snapshot: every rendered list at one version.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::body::Encoding;
use super::list::{List, Version};
use crate::ranking::Millis;
use crate::ranking::board::Board;
use crate::ranking::candidates::OVERALL;
use crate::ranking::id::Id;
use crate::ranking::state::{ListId, RankingState};

/// Identifies a list: the board's index in the config, and a category or `None` for overall.
pub type ListKey<'a> = (usize, Option<&'a str>);

/// A list that is absent from the snapshot is empty, and has the snapshot's version and time.
#[derive(Debug, Clone)]
pub struct Snapshot {
    /// At least the version of each list.
    pub version: Version,
    pub generated_at: Millis,
    /// In the order of the config's boards.
    pub boards: Vec<BoardLists>,
}

#[derive(Debug, Clone, Default)]
pub struct BoardLists {
    pub overall: Option<Arc<List>>,
    pub categories: HashMap<Arc<str>, Arc<List>>,
}

impl Snapshot {
    /// Creates a snapshot with no lists.
    pub fn new(board_count: usize, version: Version, generated_at: Millis) -> Self {
        Self { version, generated_at, boards: vec![BoardLists::default(); board_count] }
    }

    /// Renders every list of `ranking`, with versions of at least `min_version`.
    pub fn render(boards: &[Board], ranking: &RankingState, min_version: Version) -> Self {
        let list_ids: Vec<_> = ranking.lists.keys().copied().collect();
        Self::new(boards.len(), 0, 0).render_changes(boards, ranking, &list_ids, min_version)
    }

    /// Returns a copy in which the lists in `list_ids` are rendered again from `ranking`, with
    /// versions of at least `min_version`.
    pub fn render_changes(
        &self,
        boards: &[Board],
        ranking: &RankingState,
        list_ids: &[ListId],
        min_version: Version,
    ) -> Self {
        let times = list_ids.iter().map(|list_id| ranking.lists[list_id].generated_at);
        let generated_at = times.max().unwrap_or_default();
        let version = min_version.max(generated_at as Version);
        let mut snapshot = Self { version, generated_at, boards: self.boards.clone() };
        for &(board_index, category_id) in list_ids {
            let ranked = &ranking.lists[&(board_index, category_id)];
            let category =
                (category_id != OVERALL).then(|| ranking.candidates.category_name(category_id));
            let version = min_version.max(ranked.generated_at as Version);
            let list = List::render(&boards[board_index], category, version, ranked);
            snapshot.set_unless_empty_category((board_index, category), list);
        }
        snapshot
    }

    /// Returns a copy with the given `version` and without the articles in `removed_ids`, or
    /// `None` if none of them is listed.
    pub fn without_articles(&self, removed_ids: &HashSet<Id>, version: Version) -> Option<Self> {
        let mut snapshot = None;
        for (key, list) in self.iter_lists() {
            if list.iter_ids().any(|id| removed_ids.contains(id)) {
                let snapshot = snapshot.get_or_insert_with(|| Self { version, ..self.clone() });
                snapshot
                    .set_unless_empty_category(key, list.without_articles(removed_ids, version));
            }
        }
        snapshot
    }

    pub fn get_list(&self, (board_index, category): ListKey) -> Option<&Arc<List>> {
        let board = self.boards.get(board_index)?;
        category.map_or(board.overall.as_ref(), |category| board.categories.get(category))
    }

    pub fn get_list_version(&self, key: ListKey) -> Version {
        self.get_list(key).map_or(self.version, |list| list.version)
    }

    /// Replaces the list at the key, or removes it if `list` is `None`.
    pub fn set_list(&mut self, (board_index, category): ListKey, list: Option<Arc<List>>) {
        let board = &mut self.boards[board_index];
        match (category, list) {
            (None, list) => board.overall = list,
            (Some(category), Some(list)) => drop(board.categories.insert(category.into(), list)),
            (Some(category), None) => drop(board.categories.remove(category)),
        }
    }

    /// Sets the list at `key`. An empty category list is removed instead, so that `/boards` and
    /// the export do not show its category.
    fn set_unless_empty_category(&mut self, key @ (_, category): ListKey, list: Arc<List>) {
        self.set_list(key, Some(list).filter(|list| category.is_none() || list.item_count() > 0));
    }

    /// Iterates over every list with its key.
    pub fn iter_lists(&self) -> impl Iterator<Item = (ListKey<'_>, &Arc<List>)> {
        self.boards.iter().enumerate().flat_map(|(index, board)| {
            let overall = board.overall.iter().map(move |list| ((index, None), list));
            overall.chain(
                board.categories.iter().map(move |(name, list)| ((index, Some(&**name)), list)),
            )
        })
    }

    /// Iterates over the lists that `base` lacks or has in another version.
    pub fn iter_changed_lists<'a>(
        &'a self,
        base: Option<&'a Self>,
    ) -> impl Iterator<Item = (ListKey<'a>, &'a Arc<List>)> {
        self.iter_lists().filter(move |(key, list)| {
            base.and_then(|base| base.get_list(*key)).is_none_or(|old| old.version != list.version)
        })
    }

    /// Returns `newer`, except that a list keeps its version in `self` where that is higher. This
    /// happens when this node was solo a moment ago, and the holder has since published a patch.
    pub fn merge_with_newer(&self, newer: Arc<Self>) -> Arc<Self> {
        let mut merged = newer.clone();
        for (key, list) in newer.iter_lists() {
            if list.version < self.get_list_version(key) {
                Arc::make_mut(&mut merged).set_list(key, self.get_list(key).cloned());
            }
        }
        merged
    }

    /// Returns the lowest version of any list. A scan renders every list, so this is no earlier
    /// than the time of the last scan.
    pub fn get_min_list_version(&self) -> Version {
        self.iter_lists().map(|(_, list)| list.version).min().unwrap_or(self.version)
    }

    /// Compresses the overall lists in every encoding, so that no request has to wait for that.
    pub async fn precompress(&self) {
        for list in self.boards.iter().flat_map(|board| &board.overall) {
            let [brotli, gzip] = Encoding::ALL.map(|encoding| list.body.get_or_compress(encoding));
            tokio::join!(brotli, gzip);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::stored::read_file;

    /// Loads a snapshot with articles 2 and 1 overall, and article 1 in the category `odd`.
    fn load_fixture() -> Snapshot {
        read_file(&include_bytes!("../../tests/fixtures/stored/v1.snapshot")[..], 1).0.unwrap()
    }

    fn remove_article(snapshot: &Snapshot, id: &str) -> Option<Snapshot> {
        snapshot.without_articles(&HashSet::from_iter([id.into()]), snapshot.version + 1)
    }

    #[test]
    fn removing_an_article_changes_only_the_lists_that_have_it() {
        let snapshot = load_fixture();
        assert!(remove_article(&snapshot, "3").is_none());
        let shortened = remove_article(&snapshot, "2").unwrap();
        let changed_lists = shortened.iter_changed_lists(Some(&snapshot));
        let totals: Vec<_> = changed_lists.map(|(key, list)| (key, list.item_count())).collect();
        assert_eq!(totals, [((0, None), 1)]);
    }

    #[test]
    fn emptied_category_is_removed_but_emptied_overall_list_stays() {
        let emptied = remove_article(&remove_article(&load_fixture(), "1").unwrap(), "2").unwrap();
        let totals: Vec<_> =
            emptied.iter_lists().map(|(key, list)| (key, list.item_count())).collect();
        assert_eq!(totals, [((0, None), 0)]);
    }

    #[test]
    fn merge_lowers_no_list_version() {
        let local = remove_article(&load_fixture(), "2").unwrap();
        let newer = Snapshot { version: local.version + 1, ..load_fixture() };
        let merged = local.merge_with_newer(Arc::new(newer));
        assert_eq!(merged.version, local.version + 1);
        assert_eq!(merged.get_list_version((0, None)), local.version);
    }
}
