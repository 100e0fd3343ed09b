//! A proptest strategy for formulas, with a reference evaluator that shares no code with
//! [`Formula`](super::Formula).

use std::fmt;

use proptest::prelude::*;
use proptest::sample::select;

/// The syntax tree of a generated formula over one input, `x`. It displays as source text with
/// only the parentheses that precedence requires.
#[derive(Debug, Clone)]
pub enum ReferenceExpr {
    Input,
    Number(f64),
    Negate(Box<Self>),
    Infix(char, Box<[Self; 2]>),
    UnaryCall(&'static str, Box<Self>),
    BinaryCall(&'static str, Box<[Self; 2]>),
}

// Precedence levels, lowest first.
const SUM: u8 = 1;
const PRODUCT: u8 = 2;
const UNARY: u8 = 3;
const POWER: u8 = 4;
const ATOM: u8 = 5;

/// Generates formulas with at most `max_depth` levels of operators. They shrink towards a leaf.
pub fn generate_expr(max_depth: u32) -> BoxedStrategy<ReferenceExpr> {
    let number = (0..40_u8).prop_map(|eighths| ReferenceExpr::Number(f64::from(eighths) / 8.0));
    let leaf = prop_oneof![Just(ReferenceExpr::Input), number];
    if max_depth == 0 {
        return leaf.boxed();
    }
    let child = generate_expr(max_depth - 1);
    let operand = child.clone().prop_map(Box::new);
    let operands = [child.clone(), child].prop_map(Box::new);
    prop_oneof![
        3 => leaf,
        1 => operand.clone().prop_map(ReferenceExpr::Negate),
        6 => (select(&["abs", "sign", "sqrt", "ln", "log10", "exp"]), operand)
            .prop_map(|(name, operand)| ReferenceExpr::UnaryCall(name, operand)),
        5 => (select(&['+', '-', '*', '/', '^']), operands.clone())
            .prop_map(|(symbol, operands)| ReferenceExpr::Infix(symbol, operands)),
        2 => (select(&["min", "max"]), operands)
            .prop_map(|(name, operands)| ReferenceExpr::BinaryCall(name, operands)),
    ]
    .boxed()
}

impl ReferenceExpr {
    /// Returns the value of the expression when `x` is `input`.
    pub fn evaluate(&self, input: f64) -> f64 {
        match self {
            Self::Input => input,
            Self::Number(number) => *number,
            Self::Negate(operand) => -operand.evaluate(input),
            Self::Infix(symbol, operands) => {
                let [left, right] = operands.each_ref().map(|operand| operand.evaluate(input));
                match symbol {
                    '+' => left + right,
                    '-' => left - right,
                    '*' => left * right,
                    '/' => left / right,
                    '^' => left.powf(right),
                    _ => unreachable!("unknown operator {symbol}"),
                }
            }
            Self::UnaryCall(name, operand) => {
                let value = operand.evaluate(input);
                match *name {
                    "abs" => value.abs(),
                    "sign" if value == 0.0 => 0.0,
                    "sign" => (value / value.abs().min(f64::MAX)).clamp(-1.0, 1.0),
                    "sqrt" => value.sqrt(),
                    "ln" => value.ln(),
                    "log10" => value.log10(),
                    "exp" => value.exp(),
                    _ => unreachable!("unknown function {name}"),
                }
            }
            Self::BinaryCall(name, operands) => {
                let [left, right] = operands.each_ref().map(|operand| operand.evaluate(input));
                match *name {
                    _ if left.is_nan() || right.is_nan() => f64::NAN,
                    "min" => left.min(right),
                    "max" => left.max(right),
                    _ => unreachable!("unknown function {name}"),
                }
            }
        }
    }

    fn get_precedence(&self) -> u8 {
        match self {
            Self::Infix('+' | '-', _) => SUM,
            Self::Infix('*' | '/', _) => PRODUCT,
            Self::Negate(_) => UNARY,
            Self::Infix(..) => POWER,
            _ => ATOM,
        }
    }

    /// Returns the source text, in parentheses if the precedence is below `min_precedence`.
    fn format_operand(&self, min_precedence: u8) -> String {
        if self.get_precedence() < min_precedence { format!("({self})") } else { self.to_string() }
    }
}

impl fmt::Display for ReferenceExpr {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input => write!(formatter, "x"),
            Self::Number(number) => write!(formatter, "{number}"),
            Self::Negate(operand) => write!(formatter, "-{}", operand.format_operand(UNARY)),
            Self::Infix(symbol, operands) => {
                let (left_precedence, right_precedence) = match self.get_precedence() {
                    POWER => (ATOM, UNARY),
                    left_associative => (left_associative, left_associative + 1),
                };
                let left = operands[0].format_operand(left_precedence);
                let right = operands[1].format_operand(right_precedence);
                write!(formatter, "{left} {symbol} {right}")
            }
            Self::UnaryCall(name, operand) => write!(formatter, "{name}({operand})"),
            Self::BinaryCall(name, operands) => {
                write!(formatter, "{name}({}, {})", operands[0], operands[1])
            }
        }
    }
}
