//! The ranking domain: scoring formulas, candidate rows, list order and article cards.
//!
//! A scan of the database fills [`candidates::Candidates`]. [`rank::BoardRanker`] selects the
//! highest-ranked candidates of a [`board::Board`], and [`state::RankingState`] keeps the resulting
//! lists up to date as articles change.
//!
//! This module does no I/O and reads no clock. Callers pass the current time as `now`.

pub mod board;
pub mod candidates;
pub mod card;
pub mod excerpt;
pub mod formula;
pub mod id;
pub mod limits;
pub mod rank;
pub mod state;
mod time;
mod top_k;

pub use time::{HOUR, Millis};
