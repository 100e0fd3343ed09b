//! Scoring formulas, such as `likes / (age_hours + 2)^1.5`.
//!
//! A [`Formula`] is parsed once into a syntax tree. It can then be evaluated for one row, for a
//! batch of rows, or over [`Interval`]s to bound the scores of many rows without scoring them.

mod error;
mod expression;
mod interval;
mod operator;
mod parsed_formula;
mod parser;
#[cfg(test)]
pub(super) mod strategies;
#[cfg(test)]
mod tests;
mod variable;

pub use error::FormulaError;
pub use interval::Interval;
pub use parsed_formula::Formula;
pub use variable::Variable;
