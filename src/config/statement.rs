//! A lexer that makes the owner's SQL safe to embed in a subquery. The database does the parsing.

use anyhow::{Result, bail, ensure};

use super::database::Backend;

/// How a backend's lexer differs from the others.
struct LexicalRules {
    /// Whether `[name]` is a quoted identifier.
    has_bracket_quotes: bool,
    /// Whether a backslash escapes the next character of a string.
    has_backslash_escapes: bool,
    /// Whether `#` starts a comment.
    has_hash_comments: bool,
    /// Whether `--` starts a comment only before white space, so that `1--1` is arithmetic.
    needs_space_after_dashes: bool,
    /// The prefixes of block comments whose content the server executes.
    executable_comment_prefixes: &'static [&'static str],
}

impl LexicalRules {
    fn for_backend(backend: Backend) -> Self {
        match backend {
            Backend::MySql => Self {
                has_bracket_quotes: false,
                has_backslash_escapes: true,
                has_hash_comments: true,
                needs_space_after_dashes: true,
                executable_comment_prefixes: &["/*!", "/*M!"],
            },
            Backend::Sqlite => Self {
                has_bracket_quotes: true,
                has_backslash_escapes: false,
                has_hash_comments: false,
                needs_space_after_dashes: false,
                executable_comment_prefixes: &[],
            },
        }
    }

    /// Returns the length in bytes of the comment at the start of `sql`, if there is one.
    fn get_comment_length(&self, sql: &str) -> Option<usize> {
        let is_dash_comment = sql
            .strip_prefix("--")
            .is_some_and(|rest| !self.needs_space_after_dashes || !rest.starts_with(|c| c > ' '));
        if is_dash_comment || (self.has_hash_comments && sql.starts_with('#')) {
            Some(sql.find('\n').unwrap_or(sql.len()))
        } else if self.executable_comment_prefixes.iter().any(|prefix| sql.starts_with(prefix)) {
            None
        } else {
            sql.strip_prefix("/*")?.find("*/").map(|end| end + 4)
        }
    }

    fn is_opening_quote(&self, c: char) -> bool {
        matches!(c, '\'' | '"' | '`') || (self.has_bracket_quotes && c == '[')
    }

    /// Returns the length in bytes of the quoted token that starts `sql`, or `None` if it is not
    /// closed. A doubled quote needs no special case: it lexes as two adjacent tokens.
    fn get_quoted_token_length(&self, sql: &str, opening_quote: char) -> Option<usize> {
        let closing_quote = if opening_quote == '[' { ']' } else { opening_quote };
        let mut chars = sql.char_indices().skip(1);
        while let Some((index, c)) = chars.next() {
            if c == closing_quote {
                return Some(index + 1);
            }
            if c == '\\' && opening_quote != '`' && self.has_backslash_escapes {
                chars.next();
            }
        }
        None
    }
}

/// Returns `sql` without leading white space, and without the terminator and comments at its end.
///
/// Fails if `sql` has a second statement, a parameter, or an unbalanced quote or parenthesis, since
/// those could change the statement around it. The result is part of the config's fingerprint, so
/// it must stay the same in every release.
pub fn clean_statement(sql: &str, backend: Backend) -> Result<String> {
    let rules = LexicalRules::for_backend(backend);
    let mut rest = sql;
    let mut last_token_end = 0;
    let mut is_terminated = false;
    let mut parenthesis_depth = 0;
    while let Some(c) = rest.chars().next() {
        let get_line = || sql[..sql.len() - rest.len()].matches('\n').count() + 1;
        if let Some(length) = rules.get_comment_length(rest) {
            rest = &rest[length..];
        } else if c.is_whitespace() {
            rest = &rest[c.len_utf8()..];
        } else if let Some(after_terminator) =
            [";", "\\G", "\\g"].iter().find_map(|terminator| rest.strip_prefix(terminator))
        {
            is_terminated = true;
            rest = after_terminator;
        } else {
            ensure!(!is_terminated, "line {}: a second statement; only one is allowed", get_line());
            ensure!(c != '?', "line {}: `?` is a parameter, and none can be bound", get_line());
            let length = match rules.is_opening_quote(c) {
                true => rules.get_quoted_token_length(rest, c),
                false => Some(c.len_utf8()),
            };
            let Some(length) = length else { bail!("line {}: {c} is never closed", get_line()) };
            parenthesis_depth += i32::from(c == '(') - i32::from(c == ')');
            ensure!(parenthesis_depth >= 0, "line {}: `)` closes nothing", get_line());
            rest = &rest[length..];
            last_token_end = sql.len() - rest.len();
        }
    }
    ensure!(last_token_end > 0, "is empty");
    ensure!(parenthesis_depth == 0, "a `(` is never closed");
    Ok(sql[..last_token_end].trim_start().to_owned())
}

#[cfg(test)]
mod tests {
    use Backend::{MySql, Sqlite};
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::proptest_config;

    #[test]
    fn only_terminators_and_trailing_comments_are_removed() {
        for (backend, sql, expected) in [
            (MySql, " \nSELECT 1 ;; -- done\n/* ) */", "SELECT 1"),
            (MySql, "SELECT 1\\G", "SELECT 1"),
            (
                MySql,
                "-- it's first\nSELECT /* ; */ 1 # it's last",
                "-- it's first\nSELECT /* ; */ 1",
            ),
            (MySql, r#"SELECT 'a'';', "?)", `(`, 'b\';';"#, r#"SELECT 'a'';', "?)", `(`, 'b\';'"#),
            (MySql, r"SELECT `a\`;", r"SELECT `a\`"),
            (MySql, "SELECT 1--1", "SELECT 1--1"),
            (MySql, "SELECT 1 /*!80000 + 1 */", "SELECT 1 /*!80000 + 1 */"),
            (Sqlite, "SELECT 1--1", "SELECT 1"),
            (Sqlite, "SELECT 1 /*! + 1 */", "SELECT 1"),
            (Sqlite, r"SELECT [a;)], 'b\';", r"SELECT [a;)], 'b\'"),
        ] {
            assert_eq!(clean_statement(sql, backend).unwrap(), expected, "{backend:?}");
        }
    }

    #[test]
    fn sql_that_could_escape_a_subquery_is_rejected_with_its_line() {
        for (backend, sql, expected) in [
            (MySql, "SELECT 1;\nDROP TABLE a", "line 2: a second statement; only one is allowed"),
            (MySql, "SELECT 1) AS a, (SELECT 2", "line 1: `)` closes nothing"),
            (MySql, "SELECT 1 /*! ) */", "line 1: `)` closes nothing"),
            (MySql, "SELECT (1", "a `(` is never closed"),
            (MySql, "SELECT\n\n'a\\'", "line 3: ' is never closed"),
            (MySql, "SELECT ?", "line 1: `?` is a parameter, and none can be bound"),
            (MySql, " # nothing", "is empty"),
            (Sqlite, "SELECT 1 # )", "line 1: `)` closes nothing"),
            (Sqlite, "SELECT [a", "line 1: [ is never closed"),
        ] {
            assert_eq!(clean_statement(sql, backend).unwrap_err().to_string(), expected, "{sql}");
        }
    }

    proptest! {
        #![proptest_config(proptest_config(512))]

        #[test]
        fn appending_a_terminator_and_a_comment_changes_nothing(
            sql in r#"[a中 \n'"`()\[\];#\\-]{0,12}"#,
            backend in prop_oneof![Just(MySql), Just(Sqlite)],
        ) {
            if let Ok(cleaned) = clean_statement(&sql, backend) {
                let with_suffix = format!("{sql}\n; -- it's the end");
                prop_assert_eq!(clean_statement(&with_suffix, backend).unwrap(), cleaned);
            }
        }
    }
}
