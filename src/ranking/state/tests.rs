//! Tests of [`RankingState`]. The property test compares it with a reference implementation that
//! scores and sorts every row, after the initial ranking and after each batch of updates.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::RankingState;
use crate::ranking::board::Board;
use crate::ranking::candidates::{Candidate, Candidates, OVERALL};
use crate::ranking::card::{Article, Card};
use crate::ranking::formula::Formula;
use crate::ranking::formula::strategies::generate_expr;
use crate::ranking::id::Id;
use crate::ranking::time::{HOUR, Millis};
use crate::test_support::proptest_config;

const SCAN_TIME: Millis = 1_800_000_000_000;
const UPDATE_INTERVAL: Millis = HOUR / 3;
/// The empty name is a row with no category, and also selects the overall list.
const CATEGORY_NAMES: &[&str] = &["", "a", "b", "c"];

/// The simulated database: the rows of each article id.
type Table = BTreeMap<i64, Vec<Candidate>>;

/// The generated values of one article.
#[derive(Debug, Clone)]
struct ArticleSpec {
    age_jitter_hours: i64,
    /// `None` gives the article an author of its own.
    author_hash: Option<u64>,
    pin: f64,
    /// The board mask, category name and formula input of each row.
    rows: Vec<(u32, &'static str, f64)>,
}

impl ArticleSpec {
    /// Builds the rows of the article `id`. Greater ids have later dates, up to a few hours after
    /// the scan, so that blocks have different score bounds and some are pruned.
    fn build_candidates(&self, id: i64) -> Vec<Candidate> {
        let build_candidate = |&(board_mask, category, input): &(u32, &str, f64)| Candidate {
            published_at: SCAN_TIME - (50 - id / 20 + self.age_jitter_hours) * HOUR,
            board_mask,
            category: category.to_owned(),
            author_hash: self.author_hash.unwrap_or(id.unsigned_abs() + 3),
            pin: self.pin,
            inputs: vec![input],
        };
        self.rows.iter().map(build_candidate).collect()
    }
}

/// The changes applied in one commit. A value of `None` deletes the article.
#[derive(Debug, Clone)]
struct UpdateBatch {
    /// A change to one of the articles that are listed at the time.
    listed_change: (Index, Option<ArticleSpec>),
    /// Changes by id, which may also insert articles.
    changes: Vec<(i64, Option<ArticleSpec>)>,
}

fn generate_board() -> impl Strategy<Value = Board> {
    const FORMULAS: &[&str] = &[
        "x",
        "1",
        "x * age_hours",
        "x / (age_hours + 2)^1.5",
        "log10(x) + published_at / 45000",
        "(x - 1)^2 * 0.5^age_hours",
    ];
    let formula = prop_oneof![
        3 => select(FORMULAS).prop_map(str::to_owned),
        1 => generate_expr(3).prop_map(|expr| expr.to_string()),
    ];
    let window = option::of(Just(30 * HOUR));
    (formula, select(&[1, 3, 20]), any::<bool>(), window, option::of(1..4_usize)).prop_map(
        |(text, size, show_score, window, per_author)| Board {
            formula: Formula::parse(&text, &mut vec!["x".into()]).unwrap(),
            name: text,
            size,
            show_score,
            window,
            condition: None,
            per_author,
        },
    )
}

/// Generates articles of which most share one author, a few are pinned, and some have two rows.
fn generate_article() -> impl Strategy<Value = ArticleSpec> {
    // Long-tailed like a real counter, from -2 to 1996, with many ties at the low end.
    let input = (0..1000).prop_map(|quantile| f64::from(2000 / (1000 - quantile) - 4));
    let board_mask = select(&[3, 3, 3, 3, 3, 3, 3, 3, 3, 1, 1, 1, 2, 2, 2, 0]);
    let row = (board_mask, select(CATEGORY_NAMES), input);
    let author_hash = select(&[Some(0), Some(1), Some(1), Some(1), Some(1), Some(2), None]);
    // One article in 256 has a pin, of 1 or 2.
    let pin = (0..512_u16).prop_map(|value| f64::from(value.saturating_sub(509)));
    (-3..3_i64, author_hash, pin, vec(row, 1..=2)).prop_map(
        |(age_jitter_hours, author_hash, pin, rows)| ArticleSpec {
            age_jitter_hours,
            author_hash,
            pin,
            rows,
        },
    )
}

fn generate_update_batch() -> impl Strategy<Value = UpdateBatch> {
    let generate_change = || option::weighted(2.0 / 3.0, generate_article());
    ((any::<Index>(), generate_change()), vec((-20..1200_i64, generate_change()), 0..=10))
        .prop_map(|(listed_change, changes)| UpdateBatch { listed_change, changes })
}

/// The reference implementation: returns the ids of one list at `now`, by sorting every row.
fn rank_by_full_sort(
    table: &Table,
    board: &Board,
    board_index: usize,
    category_name: &str,
    now: Millis,
) -> Vec<i64> {
    let mut rows: Vec<_> = table
        .iter()
        .flat_map(|(id, rows)| rows.iter().map(move |row| (*id, row)))
        .filter(|(_, row)| row.board_mask >> board_index & 1 == 1)
        .filter(|(_, row)| category_name.is_empty() || row.category == category_name)
        .filter(|(_, row)| row.published_at <= now)
        .filter(|(_, row)| {
            row.pin > 0.0 || board.window.is_none_or(|window| now - row.published_at <= window)
        })
        .map(|(id, row)| {
            let score = board.formula.evaluate(row.published_at, &row.inputs, now);
            (row.pin, score, row.published_at, id, row.author_hash)
        })
        .filter(|(_, score, ..)| score.is_finite())
        .collect();
    rows.sort_by(|left, right| right.partial_cmp(left).unwrap());

    let mut seen_ids = HashSet::new();
    let mut counts_by_author = HashMap::new();
    rows.into_iter()
        .filter(|(.., id, _)| seen_ids.insert(*id))
        .filter(|&(pin, .., author_hash)| {
            if pin > 0.0 || author_hash == 0 {
                return true;
            }
            let count = counts_by_author.entry(author_hash).or_insert(0);
            *count += 1;
            board.per_author.is_none_or(|limit| *count <= limit)
        })
        .take(board.size)
        .map(|(.., id, _)| id)
        .collect()
}

/// Reads the article `id` from `table`, as a lookup by id would.
fn load_article(table: &Table, id: &Id) -> Article {
    let (title, excerpt, published_at, categories, fields) = Default::default();
    let card = Card { id: id.clone(), title, excerpt, published_at, categories, fields };
    let rows = table.get(&id.parse().unwrap()).into_iter().flatten();
    Article::from_rows(rows.map(|row| (Some(card.clone()), Ok(row.clone()))).collect())
}

/// Loads `ids`, then every article that enters a list as a result, and commits.
fn load_and_commit(state: &mut RankingState, table: &Table, mut ids: Vec<Id>, now: Millis) {
    while !ids.is_empty() {
        state.apply_updates(
            ids.iter().map(|id| (id.clone(), load_article(table, id))).collect(),
            now,
        );
        ids = state.get_unloaded_ids();
    }
    state.commit();
}

/// Ranks all rows of `table` at [`SCAN_TIME`], and commits the lists.
fn scan_table(table: &Table, boards: &[Board]) -> RankingState {
    let mut candidates = Candidates::default();
    for (id, rows) in table {
        for row in rows {
            candidates.push(&id.to_string(), row);
        }
    }
    let mut state = RankingState::new(boards.into(), candidates, SCAN_TIME);
    let listed_ids = state.get_unloaded_ids();
    load_and_commit(&mut state, table, listed_ids, SCAN_TIME);
    state
}

fn parse_card_ids(cards: &[Arc<Card>]) -> Vec<i64> {
    cards.iter().map(|card| card.id.parse().unwrap()).collect()
}

/// Applies `batch` to `table` and returns the ids that it changed.
fn update_table(table: &mut Table, state: &RankingState, batch: UpdateBatch) -> Vec<Id> {
    let UpdateBatch { listed_change: (listed_index, listed_article), mut changes } = batch;
    let listed_ids: Vec<_> =
        state.lists.values().flat_map(|list| parse_card_ids(&list.cards)).collect();
    if !listed_ids.is_empty() {
        changes.push((*listed_index.get(&listed_ids), listed_article));
    }
    for (id, article) in &changes {
        match article {
            Some(article) => table.insert(*id, article.build_candidates(*id)),
            None => table.remove(id),
        };
    }
    changes.iter().map(|(id, _)| id.to_string().into()).collect()
}

/// Checks that every list equals the reference result at the list's own `generated_at`.
fn check_lists(state: &RankingState, table: &Table, now: Millis) -> Result<(), TestCaseError> {
    for (board_index, board) in state.boards.iter().enumerate() {
        for name in CATEGORY_NAMES {
            let rank_at = |time| rank_by_full_sort(table, board, board_index, name, time);
            let category = state.candidates.find_category_id(name);
            let is_known_category = name.is_empty() || category != OVERALL;
            match state.lists.get(&(board_index, category)) {
                Some(list) if is_known_category && list.generated_at > 0 => prop_assert_eq!(
                    parse_card_ids(&list.cards),
                    rank_at(list.generated_at),
                    "board {}, category {:?}",
                    board_index,
                    name
                ),
                // A list that has always been empty has no `generated_at`. It is incorrect only if
                // an article belongs in it both at the scan and now.
                _ => {
                    let current_ids = rank_at(now);
                    prop_assert!(
                        rank_at(SCAN_TIME).iter().all(|id| !current_ids.contains(id)),
                        "board {board_index}, category {name:?} is empty, expected {current_ids:?}"
                    );
                }
            }
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(proptest_config(60))]

    #[test]
    fn every_list_matches_full_sort_at_its_generation_time(
        boards in [generate_board(), generate_board()],
        articles in btree_map(-20..1100_i64, generate_article(), 0..1500),
        batches in vec(generate_update_batch(), 0..=10),
    ) {
        let mut table: Table =
            articles.iter().map(|(id, article)| (*id, article.build_candidates(*id))).collect();
        let mut now = SCAN_TIME;
        let mut state = scan_table(&table, &boards);
        check_lists(&state, &table, now)?;

        for batch in batches {
            now += UPDATE_INTERVAL;
            let changed_ids = update_table(&mut table, &state, batch);
            load_and_commit(&mut state, &table, changed_ids, now);
            check_lists(&state, &table, now)?;
        }
    }
}

/// Ranks two articles whose scores at the scan are 20 and 10, then changes the first one's input
/// from 20 to `new_input` ten hours later. The order at that time must be the same as before.
/// Returns whether the commit kept the list's `generated_at`.
fn is_list_retained_after_update(new_input: f64, show_score: bool) -> bool {
    let board = Board {
        name: "hot".into(),
        formula: Formula::parse("x * age_hours", &mut Vec::new()).unwrap(),
        size: 2,
        show_score,
        window: None,
        condition: None,
        per_author: None,
    };
    let build_rows = |age_hours: i64, input| {
        let published_at = SCAN_TIME - age_hours * HOUR;
        vec![Candidate { published_at, board_mask: 1, inputs: vec![input], ..Candidate::default() }]
    };
    let mut table = Table::from([(1, build_rows(1, 20.0)), (2, build_rows(10, 1.0))]);
    let mut state = scan_table(&table, &[board]);

    table.insert(1, build_rows(1, new_input));
    load_and_commit(&mut state, &table, vec!["1".into()], SCAN_TIME + 10 * HOUR);
    let list = &state.lists[&(0, OVERALL)];
    assert_eq!(parse_card_ids(&list.cards), [1, 2]);
    list.generated_at == SCAN_TIME
}

#[test]
fn score_change_replaces_list_only_if_scores_are_shown() {
    assert!(is_list_retained_after_update(30.0, false));
    assert!(!is_list_retained_after_update(30.0, true));
}

#[test]
fn list_is_replaced_if_its_order_no_longer_holds_at_its_generation_time() {
    // The scores are now 55 and 20, but at the time of the scan they would be 5 and 10.
    assert!(!is_list_retained_after_update(5.0, false));
}
