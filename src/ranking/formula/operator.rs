//! The operators and built-in functions of formulas. An undefined result is NaN or infinite.

/// An operator or function with one operand.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum UnaryOperator {
    Negate,
    Ln,
    Log10,
    Sqrt,
    Exp,
    Abs,
    Sign,
}

impl UnaryOperator {
    pub fn apply(self, operand: f64) -> f64 {
        match self {
            Self::Negate => -operand,
            Self::Ln => operand.ln(),
            Self::Log10 => operand.log10(),
            Self::Sqrt => operand.sqrt(),
            Self::Exp => operand.exp(),
            Self::Abs => operand.abs(),
            // `f64::signum` returns 1 or -1 for zero.
            Self::Sign if operand == 0.0 => 0.0,
            Self::Sign => operand.signum(),
        }
    }
}

/// An operator or function with two operands.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum BinaryOperator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Min,
    Max,
}

impl BinaryOperator {
    pub fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Power => left.powf(right),
            // `f64::min` and `f64::max` ignore a NaN operand, but it must propagate to the score.
            Self::Min | Self::Max if left.is_nan() || right.is_nan() => f64::NAN,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }
}
