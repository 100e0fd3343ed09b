//! Assertions on text.

/// Asserts that `text` contains each of `substrings`, in any order.
#[track_caller]
pub fn assert_contains_all(text: &str, substrings: &[&str]) {
    for substring in substrings {
        assert!(text.contains(substring), "expected to find {substring:?} in:\n{text}");
    }
}
