//! The error type for invalid formulas.

/// A message that explains why a formula is invalid, ready to be shown to the user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FormulaError(pub(super) String);

impl FormulaError {
    /// Creates an error for the byte `offset` of the formula `text`. The message has the 1-based
    /// character position and `reason`, then the source line with a caret under the position.
    pub(super) fn at_offset(text: &str, offset: usize, reason: &str) -> Self {
        let prefix = &text[..offset];
        let line_start = prefix.rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[line_start..].lines().next().unwrap_or_default().replace('\t', " ");
        let indent = " ".repeat(prefix[line_start..].chars().count());
        let position = prefix.chars().count() + 1;
        Self(format!("at character {position}: {reason}\n    {line}\n    {indent}^"))
    }
}
