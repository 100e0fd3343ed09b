//! The syntax tree of a formula, and its evaluation.

use std::ops::Range;

use super::interval::Interval;
use super::operator::{BinaryOperator, UnaryOperator};
use super::variable::Variable;
use crate::ranking::time::Millis;

/// A node of the syntax tree.
#[derive(Debug, Clone)]
pub(super) struct Expr {
    pub kind: ExprKind,
    /// The byte range of this expression in the formula's source text.
    pub span: Range<usize>,
}

#[derive(Debug, Clone)]
pub(super) enum ExprKind {
    Number(f64),
    Variable(Variable),
    Unary(UnaryOperator, Box<Expr>),
    Binary(BinaryOperator, Box<[Expr; 2]>),
}

impl Expr {
    /// Evaluates the expression for one row. It uses a batch of one, so that single and batch
    /// results are always identical.
    pub fn evaluate(&self, published_at: Millis, inputs: &[f64], now: Millis) -> f64 {
        self.evaluate_batch(1, &|variable| vec![variable.evaluate(published_at, inputs, now)])[0]
    }

    /// Evaluates the expression for `row_count` rows, visiting each node only once. `get_column`
    /// returns a variable's value for each row.
    pub fn evaluate_batch(
        &self,
        row_count: usize,
        get_column: &impl Fn(Variable) -> Vec<f64>,
    ) -> Vec<f64> {
        match &self.kind {
            ExprKind::Number(number) => vec![*number; row_count],
            ExprKind::Variable(variable) => get_column(*variable),
            ExprKind::Unary(operator, operand) => {
                let mut values = operand.evaluate_batch(row_count, get_column);
                values.iter_mut().for_each(|value| *value = operator.apply(*value));
                values
            }
            ExprKind::Binary(operator, operands) => {
                let mut values = operands[0].evaluate_batch(row_count, get_column);
                let right_values = operands[1].evaluate_batch(row_count, get_column);
                values
                    .iter_mut()
                    .zip(right_values)
                    .for_each(|(left, right)| *left = operator.apply(*left, right));
                values
            }
        }
    }

    /// Evaluates the expression with interval arithmetic, taking each variable's interval from
    /// `get_range`. Returns `None` if any subexpression may not be finite.
    pub fn compute_bounds(&self, get_range: &impl Fn(Variable) -> Interval) -> Option<Interval> {
        match &self.kind {
            ExprKind::Number(number) => Some(Interval::from_point(*number)),
            ExprKind::Variable(variable) => Some(get_range(*variable)),
            ExprKind::Unary(operator, operand) => {
                operand.compute_bounds(get_range)?.apply_unary(*operator)
            }
            ExprKind::Binary(operator, operands) => operands[0]
                .compute_bounds(get_range)?
                .apply_binary(*operator, operands[1].compute_bounds(get_range)?),
        }
    }

    /// Returns this expression and all its descendants in post-order: operands come before their
    /// operator.
    pub fn collect_subexpressions(&self) -> Vec<&Self> {
        let operands = match &self.kind {
            ExprKind::Number(_) | ExprKind::Variable(_) => &[],
            ExprKind::Unary(_, operand) => std::slice::from_ref(&**operand),
            ExprKind::Binary(_, operands) => operands.as_slice(),
        };
        operands.iter().flat_map(Self::collect_subexpressions).chain([self]).collect()
    }

    /// Returns the variable if this expression is a single variable.
    pub fn as_variable(&self) -> Option<Variable> {
        match self.kind {
            ExprKind::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    /// Returns whether the expression uses no variable, and so has the same value for every row.
    pub fn is_constant(&self) -> bool {
        self.collect_subexpressions().iter().all(|expr| expr.as_variable().is_none())
    }
}
