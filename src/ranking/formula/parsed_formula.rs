//! The public interface of a parsed formula.

use std::collections::BTreeSet;

use super::error::FormulaError;
use super::expression::Expr;
use super::interval::Interval;
use super::parser;
use super::variable::Variable;
use crate::ranking::time::Millis;

/// A board's scoring formula: its source text and its syntax tree.
#[derive(Debug, Clone)]
pub struct Formula {
    text: String,
    root: Expr,
}

impl Formula {
    /// Parses `text`, and appends the lowercase name of each column that it uses to `input_names`
    /// unless the name is already there. [`Variable::Input`] is an index into `input_names`.
    pub fn parse(text: &str, input_names: &mut Vec<String>) -> Result<Self, FormulaError> {
        let root = parser::parse_formula(text, input_names)?;
        Ok(Self { text: text.to_owned(), root })
    }

    /// Returns the source text, exactly as it was passed to [`Self::parse`].
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the score of one row at `now`. The score may be NaN or infinite.
    pub fn evaluate(&self, published_at: Millis, inputs: &[f64], now: Millis) -> f64 {
        self.root.evaluate(published_at, inputs, now)
    }

    /// Scores `row_count` rows. `get_column` returns a variable's value for each row.
    pub fn evaluate_batch(
        &self,
        row_count: usize,
        get_column: &impl Fn(Variable) -> Vec<f64>,
    ) -> Vec<f64> {
        self.root.evaluate_batch(row_count, get_column)
    }

    /// Returns an interval that contains the score of every row whose variables lie in the
    /// intervals from `get_range`, or `None` if such a score may not be finite.
    pub fn compute_bounds(&self, get_range: &impl Fn(Variable) -> Interval) -> Option<Interval> {
        self.root.compute_bounds(get_range)
    }

    /// Returns the distinct indexes of the inputs that the formula uses, in ascending order.
    pub fn collect_input_indexes(&self) -> Vec<usize> {
        let get_input_index = |expr: &Expr| match expr.as_variable() {
            Some(Variable::Input(index)) => Some(index),
            _ => None,
        };
        let indexes: BTreeSet<_> =
            self.root.collect_subexpressions().into_iter().filter_map(get_input_index).collect();
        indexes.into_iter().collect()
    }

    /// Returns the source text and value of each distinct non-constant subexpression for one row,
    /// with operands before their operator.
    pub fn evaluate_steps(
        &self,
        published_at: Millis,
        inputs: &[f64],
        now: Millis,
    ) -> Vec<(&str, f64)> {
        let mut steps: Vec<(&str, f64)> = Vec::new();
        for expr in self.root.collect_subexpressions() {
            let text = &self.text[expr.span.clone()];
            if !expr.is_constant() && steps.iter().all(|(step_text, _)| *step_text != text) {
                steps.push((text, expr.evaluate(published_at, inputs, now)));
            }
        }
        steps
    }

    /// Returns an error with the message `reason` that points at the first use of `variable`, or
    /// `None` if the formula does not use it.
    pub fn error_at_variable(&self, variable: Variable, reason: &str) -> Option<FormulaError> {
        let mut subexpressions = self.root.collect_subexpressions().into_iter();
        let first_use = subexpressions.find(|expr| expr.as_variable() == Some(variable))?;
        Some(FormulaError::at_offset(&self.text, first_use.span.start, reason))
    }
}
