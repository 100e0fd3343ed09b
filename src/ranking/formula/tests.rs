//! Tests of parsing, evaluation and bounds, through the public interface of [`Formula`].

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::interval::Interval;
use super::parsed_formula::Formula;
use super::strategies::generate_expr;
use super::variable::Variable;
use crate::ranking::time::HOUR;
use crate::test_support::proptest_config;

/// Evaluates a formula that has at most one input, for an article published on 2010-01-01.
fn evaluate_formula(text: &str, input: f64, age_hours: i64) -> f64 {
    let published_at = 1_262_304_000_000;
    let formula = Formula::parse(text, &mut Vec::new()).unwrap();
    formula.evaluate(published_at, &[input], published_at + age_hours * HOUR)
}

fn get_parse_error(text: &str) -> String {
    Formula::parse(text, &mut Vec::new()).unwrap_err().to_string()
}

#[track_caller]
fn assert_parse_error_contains(text: &str, expected_substrings: &[&str]) {
    let message = get_parse_error(text);
    for expected in expected_substrings {
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
}

#[test]
fn well_known_formulas_match_reference_values() {
    let discourse = "(likes - 1) / (age_hours + 2)^1.8";
    let reddit = "sign(points) * log10(max(abs(points), 1)) + (published_at - 1134028003) / 45000";
    for (formula, input, age_hours, expected, tolerance) in [
        (discourse, 3.0, 1, 0.277, 1e-3),
        (discourse, 10.0, 3, 0.497, 1e-3),
        (discourse, 3.0, 3, 0.110, 1e-3),
        (discourse, 10.0, 5, 0.271, 1e-3),
        ("10000 * log10(max(1, points + 3)) / (age_hours + 2)^1.8", 1.0, 0, 1728.96, 1e-2),
        (reddit, 1.0, 0, 2850.5777, 1e-4),
        (reddit, -100.0, 0, 2848.5777, 1e-4),
        ("max(points - 1, 0)^0.8 / (age_hours + 2)^1.8", 33.0, 30, 0.031_25, 1e-12),
        ("(reactions - 1)^2 * 0.5^age_hours", 5.0, 2, 4.0, 1e-12),
    ] {
        let actual = evaluate_formula(formula, input, age_hours);
        assert!(
            (actual - expected).abs() < tolerance,
            "{formula}: expected {expected}, got {actual}"
        );
    }
}

#[test]
fn operators_have_standard_precedence_and_associativity() {
    for (formula, expected) in [
        ("-2^2", -4.0),
        ("2^3^2", 512.0),
        ("2^-1", 0.5),
        ("8 / 4 / 2 - 1 - 1", -1.0),
        ("minutes--1", 8.0),
    ] {
        assert_eq!(evaluate_formula(formula, 7.0, 0), expected, "{formula}");
    }
}

#[test]
fn parser_accepts_number_formats_mixed_case_comments_and_quoted_names() {
    assert_eq!(evaluate_formula("1e-3 * 1E+3 + .5 + 5.", 7.0, 0), 6.5);
    assert_eq!(evaluate_formula("MAX (Likes, 1, 2)\t+ LIKES # twice\r\n + `likes`", 7.0, 0), 21.0);
}

#[test]
fn sign_of_zero_is_zero() {
    assert_eq!(evaluate_formula("sign(0) + sign(-3)", 7.0, 0), -1.0);
}

#[test]
fn max_propagates_nan() {
    assert!(evaluate_formula("max(log10(likes), 0)", -5.0, 0).is_nan());
}

#[test]
fn parse_error_reports_position_and_reason() {
    assert_eq!(
        get_parse_error("likes * / 2"),
        "at character 9: expected a number, a name or `(`, found `/`\n    likes * / 2\n            ^"
    );
    assert_parse_error_contains("1 + log(likes)", &["character 5", "`log`", "log10"]);
    assert_parse_error_contains("pow(1)", &["two arguments"]);
    assert_parse_error_contains("(1", &["expected `)`"]);
    assert_parse_error_contains("2likes", &["`2likes` is not a number"]);
}

#[test]
fn error_at_variable_points_at_first_use() {
    let formula = Formula::parse("1 +\n  likes * likes", &mut Vec::new()).unwrap();
    let error = formula.error_at_variable(Variable::Input(0), "unknown column").unwrap();
    assert_eq!(error.to_string(), "at character 7: unknown column\n      likes * likes\n      ^");
    assert!(formula.error_at_variable(Variable::AgeHours, "unused").is_none());
}

#[test]
fn nesting_and_length_limits_are_exact() {
    let nest_parentheses = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(evaluate_formula(&nest_parentheses(64), 0.0, 0), 1.0);
    assert_parse_error_contains(&nest_parentheses(65), &["64 levels"]);
    assert_parse_error_contains(&format!("{}1", "-".repeat(900)), &["64 levels"]);
    assert_eq!(evaluate_formula(&format!("{}10", "1+".repeat(499)), 0.0, 0), 509.0);
    assert_parse_error_contains(&format!("{}1", "1+".repeat(500)), &["1000 characters"]);
}

#[test]
fn parser_does_not_panic_on_arbitrary_tokens() {
    const TOKENS: &[&str] = &[
        "(", ")", "1", "e", ".", "-", "+", "^", "*", ",", "max", "x", " ", "\n", "#", "`", "赞",
        "\u{301}",
    ];
    let valid_count = Cell::new(0);
    proptest!(proptest_config(50_000), |(tokens in vec(select(TOKENS), 0..12))| {
        let mut input_names = Vec::new();
        if let Ok(formula) = Formula::parse(&tokens.concat(), &mut input_names) {
            // This slices the text by every span, which panics if a span is invalid.
            formula.evaluate_steps(0, &vec![1.0; input_names.len()], 0);
            valid_count.update(|count| count + 1);
        }
    });
    let valid_count = valid_count.get();
    assert!(
        (1000..49_000).contains(&valid_count),
        "expected a mix of valid and invalid formulas, but {valid_count} were valid"
    );
}

#[test]
fn score_matches_reference_evaluator_and_lies_within_bounds() {
    let bounded_count = Cell::new(0);
    proptest!(proptest_config(20_000), |(
        expr in generate_expr(4),
        input in (-20..60).prop_map(|quarters| f64::from(quarters) / 4.0),
        lower_margin in (0..4_u8).prop_map(f64::from),
        upper_margin in (0..4_u8).prop_map(f64::from),
    )| {
        let formula = Formula::parse(&expr.to_string(), &mut Vec::new()).unwrap();
        let actual = formula.evaluate(0, &[input], 0);
        let expected = expr.evaluate(input);
        prop_assert!(
            actual == expected || (actual.is_nan() && expected.is_nan()),
            "{expr} at x = {input}: expected {expected}, got {actual}"
        );

        let range = Interval { low: input - lower_margin, high: input + upper_margin };
        if let Some(bounds) = formula.compute_bounds(&|_| range) {
            prop_assert!(
                bounds.low <= actual && actual <= bounds.high,
                "{expr} at x = {input} is {actual}, outside the bounds {bounds:?} for {range:?}"
            );
            bounded_count.update(|count| count + 1);
        }
    });
    let bounded_count = bounded_count.get();
    assert!(bounded_count > 5000, "only {bounded_count} formulas had finite bounds");
}
