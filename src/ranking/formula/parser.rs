//! A recursive descent parser for formulas.
//!
//! ```text
//! sum     = product { ("+" | "-") product }
//! product = unary { ("*" | "/") unary }
//! unary   = ("-" | "+") unary | atom [ "^" unary ]
//! atom    = number | name | "`" quoted name "`" | name "(" sum { "," sum } ")" | "(" sum ")"
//! ```
//!
//! Names are case-insensitive. Whitespace and `#` line comments may appear between tokens.

use super::error::FormulaError;
use super::expression::{Expr, ExprKind};
use super::operator::{BinaryOperator, UnaryOperator};
use super::variable::Variable;

// These limits bound the recursion depth of parsing and evaluation.
const MAX_CHARS: usize = 1000;
const MAX_NESTING_DEPTH: usize = 64;

type ParseResult = Result<Expr, FormulaError>;

/// Parses all of `text` into a syntax tree, and appends new column names to `input_names`.
pub(super) fn parse_formula(text: &str, input_names: &mut Vec<String>) -> ParseResult {
    if text.chars().count() > MAX_CHARS {
        return Err(FormulaError(format!("longer than the limit of {MAX_CHARS} characters")));
    }
    let mut parser = Parser { text, offset: 0, depth: 0, input_names };
    let root = parser.parse_sum()?;
    match parser.peek_char() {
        None => Ok(root),
        Some(found) => {
            Err(parser.error_at_next_token(&format!("expected an operator, found `{found}`")))
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    /// The byte offset just after the last consumed token.
    offset: usize,
    /// The number of [`Self::parse_nested`] calls in progress.
    depth: usize,
    input_names: &'a mut Vec<String>,
}

impl<'a> Parser<'a> {
    fn parse_sum(&mut self) -> ParseResult {
        let operators = [('+', BinaryOperator::Add), ('-', BinaryOperator::Subtract)];
        self.parse_left_associative(&operators, Self::parse_product)
    }

    fn parse_product(&mut self) -> ParseResult {
        let operators = [('*', BinaryOperator::Multiply), ('/', BinaryOperator::Divide)];
        self.parse_left_associative(&operators, Self::parse_unary)
    }

    /// Parses one or more operands separated by any of `operators`, and groups them from the left.
    fn parse_left_associative(
        &mut self,
        operators: &[(char, BinaryOperator)],
        parse_operand: fn(&mut Self) -> ParseResult,
    ) -> ParseResult {
        let start = self.find_token_start();
        let mut left = parse_operand(self)?;
        while let Some((_, operator)) =
            operators.iter().find(|(symbol, _)| self.consume_char(*symbol))
        {
            let right = parse_operand(self)?;
            left = self.build_expr(start, ExprKind::Binary(*operator, Box::new([left, right])));
        }
        Ok(left)
    }

    /// Parses an atom with optional leading signs and an optional exponent. `^` is
    /// right-associative and has higher precedence than a sign, so `-2^2` is -4.
    fn parse_unary(&mut self) -> ParseResult {
        let start = self.find_token_start();
        if self.consume_char('-') {
            let operand = Box::new(self.parse_nested(Self::parse_unary)?);
            return Ok(self.build_expr(start, ExprKind::Unary(UnaryOperator::Negate, operand)));
        }
        if self.consume_char('+') {
            return self.parse_nested(Self::parse_unary);
        }
        let base = self.parse_atom()?;
        if !self.consume_char('^') {
            return Ok(base);
        }
        let exponent = self.parse_nested(Self::parse_unary)?;
        let operands = Box::new([base, exponent]);
        Ok(self.build_expr(start, ExprKind::Binary(BinaryOperator::Power, operands)))
    }

    /// Parses a number, a variable, a function call or a parenthesized expression.
    fn parse_atom(&mut self) -> ParseResult {
        let start = self.find_token_start();
        if self.consume_char('(') {
            let inner = self.parse_nested(Self::parse_sum)?;
            self.expect_char(')')?;
            return Ok(inner);
        }
        if self.consume_char('`') {
            let name = self.consume_while(|character| character != '`');
            self.expect_char('`')?;
            return Ok(self.resolve_variable(start, name));
        }
        match self.peek_char() {
            Some(next) if next.is_ascii_digit() || next == '.' => self.parse_number(start),
            Some(next) if is_name_char(next) => {
                let name = self.consume_while(is_name_char);
                if self.consume_char('(') {
                    self.parse_call(start, name)
                } else {
                    Ok(self.resolve_variable(start, name))
                }
            }
            Some(found) => Err(self.error_at_next_token(&format!(
                "expected a number, a name or `(`, found `{found}`"
            ))),
            None => {
                Err(self
                    .error_at_next_token("expected a number, a name or `(`, but the formula ends"))
            }
        }
    }

    /// Parses a finite number literal. Trailing letters are consumed as part of the literal, so
    /// that `2likes` is reported as an invalid number.
    fn parse_number(&mut self, start: usize) -> ParseResult {
        let mut previous = ' ';
        let literal = self.consume_while(|character| {
            let is_exponent_sign = matches!((previous, character), ('e' | 'E', '+' | '-'));
            previous = character;
            is_name_char(character) || character == '.' || is_exponent_sign
        });
        match literal.parse::<f64>() {
            Ok(number) if number.is_finite() => {
                Ok(self.build_expr(start, ExprKind::Number(number)))
            }
            _ => {
                let reason = format!("`{literal}` is not a number");
                Err(FormulaError::at_offset(self.text, start, &reason))
            }
        }
    }

    /// Builds the expression for the variable `name`. A name that is not built in refers to a
    /// column, and is appended to `input_names` on its first use.
    fn resolve_variable(&mut self, start: usize, name: &str) -> Expr {
        let name = name.to_lowercase();
        let variable = match name.as_str() {
            "age_hours" => Variable::AgeHours,
            "published_at" => Variable::PublishedAt,
            _ => {
                let existing_index = self.input_names.iter().position(|existing| *existing == name);
                Variable::Input(existing_index.unwrap_or_else(|| {
                    self.input_names.push(name);
                    self.input_names.len() - 1
                }))
            }
        };
        self.build_expr(start, ExprKind::Variable(variable))
    }

    /// Parses the arguments of a call to the function `name`, whose `(` has been consumed, and
    /// validates the name and the argument count.
    fn parse_call(&mut self, start: usize, name: &str) -> ParseResult {
        let first = self.parse_nested(Self::parse_sum)?;
        let mut rest = Vec::new();
        while self.consume_char(',') {
            rest.push(self.parse_nested(Self::parse_sum)?);
        }
        self.expect_char(')')?;

        let reject_call = |reason: &str| {
            Err(FormulaError::at_offset(self.text, start, &format!("`{name}` {reason}")))
        };
        let operator = match (name.to_lowercase().as_str(), rest.len()) {
            ("min", 1..) => {
                return Ok(self.fold_arguments(start, BinaryOperator::Min, first, rest));
            }
            ("max", 1..) => {
                return Ok(self.fold_arguments(start, BinaryOperator::Max, first, rest));
            }
            ("pow", 1) => {
                return Ok(self.fold_arguments(start, BinaryOperator::Power, first, rest));
            }
            ("min" | "max", _) => return reject_call("takes two or more arguments"),
            ("pow", _) => return reject_call("takes two arguments"),
            ("ln", _) => UnaryOperator::Ln,
            ("log10", _) => UnaryOperator::Log10,
            ("sqrt", _) => UnaryOperator::Sqrt,
            ("exp", _) => UnaryOperator::Exp,
            ("abs", _) => UnaryOperator::Abs,
            ("sign", _) => UnaryOperator::Sign,
            _ => {
                return reject_call(
                    "is not one of ln, log10, sqrt, exp, abs, sign, min, max and pow",
                );
            }
        };
        if !rest.is_empty() {
            return reject_call("takes one argument");
        }
        Ok(self.build_expr(start, ExprKind::Unary(operator, Box::new(first))))
    }

    /// Combines a call's arguments into nested binary expressions, so that `max(a, b, c)` becomes
    /// `max(max(a, b), c)`. `rest` must not be empty.
    fn fold_arguments(
        &self,
        start: usize,
        operator: BinaryOperator,
        first: Expr,
        rest: Vec<Expr>,
    ) -> Expr {
        let last_index = rest.len() - 1;
        rest.into_iter().enumerate().fold(first, |left, (index, right)| {
            // Only the outermost span includes the closing parenthesis.
            let end = if index == last_index { self.offset } else { right.span.end };
            Expr { kind: ExprKind::Binary(operator, Box::new([left, right])), span: start..end }
        })
    }

    /// Calls `parse_rule` one nesting level deeper, or fails if that exceeds [`MAX_NESTING_DEPTH`].
    fn parse_nested(&mut self, parse_rule: fn(&mut Self) -> ParseResult) -> ParseResult {
        if self.depth == MAX_NESTING_DEPTH {
            let reason = format!("nested deeper than the limit of {MAX_NESTING_DEPTH} levels");
            return Err(self.error_at_next_token(&reason));
        }
        self.depth += 1;
        let result = parse_rule(self);
        self.depth -= 1;
        result
    }

    /// Builds an expression that spans from the byte offset `start` to the current offset.
    fn build_expr(&self, start: usize, kind: ExprKind) -> Expr {
        Expr { kind, span: start..self.offset }
    }

    /// Returns the byte offset of the next token, after any whitespace and `#` comments.
    fn find_token_start(&self) -> usize {
        let mut remaining = self.text[self.offset..].trim_start();
        while remaining.starts_with('#') {
            remaining = remaining.split_once('\n').map_or("", |(_, next)| next.trim_start());
        }
        self.text.len() - remaining.len()
    }

    /// Returns the first character of the next token without consuming it.
    fn peek_char(&self) -> Option<char> {
        self.text[self.find_token_start()..].chars().next()
    }

    /// Consumes the next token if it is `expected`, and returns whether it was.
    fn consume_char(&mut self, expected: char) -> bool {
        let is_match = self.peek_char() == Some(expected);
        if is_match {
            self.offset = self.find_token_start() + expected.len_utf8();
        }
        is_match
    }

    /// Consumes the next token if it is `expected`, and fails otherwise.
    fn expect_char(&mut self, expected: char) -> Result<(), FormulaError> {
        if self.consume_char(expected) {
            Ok(())
        } else {
            Err(self.error_at_next_token(&format!("expected `{expected}`")))
        }
    }

    /// Consumes characters from the start of the next token while `predicate` is true, and returns
    /// them.
    fn consume_while(&mut self, mut predicate: impl FnMut(char) -> bool) -> &'a str {
        let start = self.find_token_start();
        let remaining = &self.text[start..];
        let length = remaining.find(|character| !predicate(character)).unwrap_or(remaining.len());
        self.offset = start + length;
        &remaining[..length]
    }

    fn error_at_next_token(&self, reason: &str) -> FormulaError {
        FormulaError::at_offset(self.text, self.find_token_start(), reason)
    }
}

/// Returns whether `character` may appear in an unquoted variable or function name.
fn is_name_char(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '$'
}
