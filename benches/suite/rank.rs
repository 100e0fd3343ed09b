//! Measures ranking alone, over one million candidates in memory, with no database.

use std::sync::Arc;

use fastrand::Rng;
use hotlist::ranking::board::Board;
use hotlist::ranking::candidates::{Candidate, Candidates};
use hotlist::ranking::formula::Formula;
use hotlist::ranking::state::RankingState;

use crate::dataset::FORMULA;
use crate::measure::{compute_median, measure_seconds, print_table_header};
use crate::support::HOUR;

const ROW_COUNT: i64 = 1_000_000;
const RUN_COUNT: u64 = 7;
const NOW: i64 = 1_800_000_000_000;

/// Generates [`ROW_COUNT`] candidates from the last six days, with Pareto-distributed like counts.
/// If `has_authors` is true, one author has 95% of the rows.
fn generate_candidates(
    seed: u64,
    is_date_ordered: bool,
    category_count: u32,
    has_authors: bool,
) -> Candidates {
    let mut rng = Rng::with_seed(seed);
    let mut candidates = Candidates::default();
    for id in 0..ROW_COUNT {
        let age_index = if is_date_ordered { ROW_COUNT - id } else { rng.i64(0..ROW_COUNT) };
        let candidate = Candidate {
            published_at: NOW - age_index * 144 * HOUR / ROW_COUNT,
            board_mask: 1,
            category: if category_count == 0 {
                String::new()
            } else {
                rng.u32(..category_count).to_string()
            },
            author_hash: match has_authors {
                false => 0,
                true if rng.u8(..100) < 95 => 1,
                true => rng.u64(2..5000),
            },
            pin: 0.0,
            inputs: vec![(6.0 / rng.f64().powf(0.8)).floor() - 6.0],
        };
        candidates.push(&id.to_string(), &candidate);
    }
    candidates
}

/// Returns the median time, in milliseconds, to rank all lists of one board of size 100.
fn measure_ranking_millis(
    is_date_ordered: bool,
    formula: &str,
    category_count: u32,
    per_author: Option<usize>,
) -> f64 {
    let board = Board {
        name: "hot".into(),
        formula: Formula::parse(formula, &mut Vec::new()).unwrap(),
        size: 100,
        show_score: false,
        window: None,
        condition: None,
        per_author,
    };
    let boards: Arc<[Board]> = [board].into();
    compute_median((0..RUN_COUNT).map(|seed| {
        let candidates =
            generate_candidates(seed, is_date_ordered, category_count, per_author.is_some());
        // The state is stored outside the timed closure, so that dropping it is not measured.
        let mut state = None;
        1000.0
            * measure_seconds(|| state = Some(RankingState::new(boards.clone(), candidates, NOW)))
    }))
}

/// Runs every scenario and prints the results as a Markdown table.
pub fn run() {
    print_table_header("ranking 1M candidates | rows in date order | rows in random order");
    // This formula gives the same scores, but disables pruning: the range of the divisor contains
    // zero, so no block has a finite upper bound.
    let unbounded_formula = format!("{FORMULA} + 0 / (likes - 0.5)");
    for (name, formula, category_count, per_author) in [
        ("plain", FORMULA, 0, None),
        ("plain, with every row scored", &unbounded_formula, 0, None),
        ("`per_author = 3`, one author has 95% of rows", FORMULA, 0, Some(3)),
        ("20 categories", FORMULA, 20, None),
        ("1,000 categories", FORMULA, 1000, None),
    ] {
        let [ordered_millis, shuffled_millis] = [true, false].map(|is_date_ordered| {
            measure_ranking_millis(is_date_ordered, formula, category_count, per_author)
        });
        println!("| {name} | {ordered_millis:.1} ms | {shuffled_millis:.1} ms |");
    }
}
