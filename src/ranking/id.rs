//! Validation, ordering and hashing of article ids.

use std::cmp::Ordering;
use std::sync::Arc;

/// An article id. Ids are stored and matched as exact text, whatever the SQL type of their column,
/// so `8` and `08` are different ids.
pub type Id = Arc<str>;

pub const MAX_ID_BYTES: usize = 255;

/// Returns whether `id` is 1 to [`MAX_ID_BYTES`] bytes long.
pub fn is_valid(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len())
}

/// Returns whether `text` is an integer as a database prints it: `42` or `-7`, but not `042` or
/// `+7`.
pub fn is_canonical_integer(text: &str) -> bool {
    let digits = text.trim_prefix('-');
    let starts_with_nonzero = !digits.is_empty() && !digits.starts_with('0');
    text == "0" || (starts_with_nonzero && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Compares two [canonical integers](is_canonical_integer) by numeric value. They are not parsed,
/// so they may have any number of digits.
pub fn compare_integers(left: &str, right: &str) -> Ordering {
    let magnitude_order = left.len().cmp(&right.len()).then_with(|| left.cmp(right));
    match (left.starts_with('-'), right.starts_with('-')) {
        (false, false) => magnitude_order,
        (true, true) => magnitude_order.reverse(),
        (is_left_negative, is_right_negative) => is_right_negative.cmp(&is_left_negative),
    }
}

/// Returns the 64-bit XXH3 hash of `id`.
///
/// Data shared through Redis depends on this value, so it must be the same on every node and in
/// every release.
pub fn hash(id: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::proptest_config;

    #[test]
    fn id_length_is_limited_in_bytes() {
        assert!(is_valid("a") && is_valid(&"a".repeat(255)));
        assert!(!is_valid("") && !is_valid(&"a".repeat(256)) && !is_valid(&"é".repeat(128)));
    }

    #[test]
    fn canonical_integer_has_no_leading_zero_or_plus_sign() {
        for text in ["0", "42", "-7", "123456789012345678901234567890"] {
            assert!(is_canonical_integer(text), "{text:?}");
        }
        for text in ["", "-", "-0", "042", "-042", "+7", "--7", "1.0", "1e3", " 1", "٤"] {
            assert!(!is_canonical_integer(text), "{text:?}");
        }
    }

    /// Generates integers of every digit count. Uniform values would almost all have 38 or 39.
    fn generate_integer() -> impl Strategy<Value = i128> {
        (any::<i128>(), 0..128).prop_map(|(value, shift)| value >> shift)
    }

    proptest! {
        #![proptest_config(proptest_config(2000))]

        #[test]
        fn compare_integers_matches_numeric_order(
            left in generate_integer(),
            right in generate_integer(),
        ) {
            let actual = compare_integers(&left.to_string(), &right.to_string());
            prop_assert_eq!(actual, left.cmp(&right));
        }
    }
}
