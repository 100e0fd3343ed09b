//! Interval arithmetic, which bounds the scores of a block of rows without scoring any of them.
//!
//! Each operation returns an interval that contains its result for all operands in the given
//! intervals, or `None` if it cannot guarantee that every result is finite.

use super::operator::{BinaryOperator, UnaryOperator};

/// The closed interval from `low` to `high`.
#[derive(Debug, Clone, Copy)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// The interval that contains no value. Extending it to a value gives exactly that value.
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };

    /// Returns the interval that contains only `value`.
    pub fn from_point(value: f64) -> Self {
        Self { low: value, high: value }
    }

    /// Returns the smallest interval that contains both `self` and `value`.
    pub fn extend_to(self, value: f64) -> Self {
        Self { low: self.low.min(value), high: self.high.max(value) }
    }

    /// Returns the subinterval that starts at `low` and has `fraction` (0 to 1) of the width.
    pub fn take_lower_fraction(self, fraction: f64) -> Self {
        Self { high: (self.low * (1.0 - fraction) + self.high * fraction).max(self.low), ..self }
    }

    fn contains_zero(self) -> bool {
        self.low <= 0.0 && self.high >= 0.0
    }

    /// Returns the smallest interval that contains all `values`, or `None` if any is not finite.
    fn from_finite_values(values: &[f64]) -> Option<Self> {
        values.iter().try_fold(Self::EMPTY, |interval, value| {
            value.is_finite().then(|| interval.extend_to(*value))
        })
    }

    /// Widens both ends by a small relative margin.
    ///
    /// The math library's `ln`, `log10`, `exp` and `powf` are not exactly monotonic: rounding can
    /// put the result for an interior point slightly outside the results for the endpoints.
    fn add_rounding_margin(self) -> Option<Self> {
        const RELATIVE_MARGIN: f64 = 1e-14;
        Self::from_finite_values(&[
            self.low - self.low.abs() * RELATIVE_MARGIN,
            self.high + self.high.abs() * RELATIVE_MARGIN,
        ])
    }

    /// Bounds the result of `operator` for any operand in `self`.
    ///
    /// Every unary operator is monotonic, so its extremes are at the endpoints, except that `abs`
    /// has its minimum at zero.
    pub(super) fn apply_unary(self, operator: UnaryOperator) -> Option<Self> {
        let bounds =
            Self::from_finite_values(&[operator.apply(self.low), operator.apply(self.high)])?;
        match operator {
            UnaryOperator::Abs if self.contains_zero() => Some(bounds.extend_to(0.0)),
            UnaryOperator::Ln | UnaryOperator::Log10 | UnaryOperator::Exp => {
                bounds.add_rounding_margin()
            }
            _ => Some(bounds),
        }
    }

    /// Bounds the result of `operator` for any left operand in `self` and right operand in `right`.
    ///
    /// Returns `None` for a divisor that may be zero and for a power whose base may be negative. In
    /// all other cases the operator is monotonic in each operand, so its extremes are among the
    /// four combinations of endpoints.
    pub(super) fn apply_binary(self, operator: BinaryOperator, right: Self) -> Option<Self> {
        let bounds = Self::from_finite_values(&[
            operator.apply(self.low, right.low),
            operator.apply(self.low, right.high),
            operator.apply(self.high, right.low),
            operator.apply(self.high, right.high),
        ])?;
        match operator {
            BinaryOperator::Divide if right.contains_zero() => None,
            BinaryOperator::Power if self.low < 0.0 => None,
            BinaryOperator::Power => bounds.add_rounding_margin(),
            _ => Some(bounds),
        }
    }
}
