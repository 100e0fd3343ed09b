//! The validated settings of a board.

use super::formula::Formula;
use super::time::Millis;

/// A named ranking: a scoring formula, a list size, and the filters that select its articles.
///
/// A board has one overall list and one list for each category.
#[derive(Debug, Clone)]
pub struct Board {
    pub name: String,
    pub formula: Formula,
    /// The maximum number of articles in each list. At least 1.
    pub size: usize,
    /// Whether responses include each article's score.
    pub show_score: bool,
    /// The maximum age of an unpinned article, or `None` for no limit.
    pub window: Option<Millis>,
    /// The SQL condition of the `where` setting. The database evaluates it, and each candidate
    /// stores the result in its `board_mask`.
    pub condition: Option<String>,
    /// The maximum number of unpinned articles by one author in each list.
    pub per_author: Option<usize>,
}

impl Board {
    /// Returns the earliest publication time that an unpinned article may have at `now`, or
    /// `Millis::MIN` if the board has no window.
    pub fn compute_window_start(&self, now: Millis) -> Millis {
        self.window.map_or(Millis::MIN, |window| now - window)
    }

    /// Returns whether an article's publication time makes it eligible at `now`.
    ///
    /// A future-dated article is never eligible. A pinned article (`pin > 0`) is exempt from the
    /// window.
    pub fn is_date_eligible(&self, published_at: Millis, pin: f64, now: Millis) -> bool {
        published_at <= now && (published_at >= self.compute_window_start(now) || pin > 0.0)
    }
}
