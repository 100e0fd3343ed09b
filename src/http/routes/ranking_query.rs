//! Parses the query string of `GET /ranking`.

use std::borrow::Cow;

use utoipa::IntoParams;

use crate::http::error::ApiError;

const PARAMETER_NAMES: [&str; 5] = ["board", "category", "limit", "offset", "min_version"];

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RankingQuery<'a> {
    /// The board's name. The default board when absent.
    #[param(value_type = Option<String>)]
    pub board: Option<Cow<'a, str>>,
    /// A category, matched exactly. The overall list when absent.
    #[param(value_type = Option<String>)]
    pub category: Option<Cow<'a, str>>,
    /// The most items to send.
    #[param(minimum = 1)]
    pub limit: Option<u64>,
    /// How many items to skip.
    pub offset: Option<u64>,
    /// A version already seen. A node that is behind it looks in Redis first.
    pub min_version: Option<u64>,
}

impl<'a> RankingQuery<'a> {
    /// Names are matched without regard to case. Unknown parameters and empty values are ignored.
    pub fn parse(query: Option<&'a str>) -> Result<Self, ApiError> {
        let mut values: [Option<Cow<'a, str>>; PARAMETER_NAMES.len()] = Default::default();
        for (name, value) in form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            let index =
                PARAMETER_NAMES.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
            let Some(index) = index.filter(|_| !value.is_empty()) else { continue };
            if values[index].as_ref().is_some_and(|earlier| *earlier != value) {
                return Err(ApiError::bad_request(format!(
                    "{} is given twice, with different values",
                    PARAMETER_NAMES[index]
                )));
            }
            values[index] = Some(value);
        }
        let [board, category, limit, offset, min_version] = values;
        Ok(Self {
            board: board.filter(|name| !name.trim().is_empty()),
            category,
            limit: parse_integer("limit", limit, 1)?,
            offset: parse_integer("offset", offset, 0)?,
            min_version: parse_integer("min_version", min_version, 0)?,
        })
    }
}

/// Parses the parameter `name` as an integer of at least `min`. A blank `value` counts as absent.
fn parse_integer(name: &str, value: Option<Cow<str>>, min: u64) -> Result<Option<u64>, ApiError> {
    let Some(digits) = value.as_deref().map(str::trim).filter(|digits| !digits.is_empty()) else {
        return Ok(None);
    };
    // An integer of over 64 bits is valid, and saturates.
    let number = digits
        .bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| digits.parse().unwrap_or(u64::MAX));
    let new_error =
        || ApiError::bad_request(format!("{name} must be a whole number from {min} up"));
    number.filter(|number| *number >= min).map(Some).ok_or_else(new_error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_spaces_repeats_and_blank_values_are_tolerated() {
        let query = "Board=hot&category=a+%26+b&LIMIT=+5&limit=+5&offset=&min_version=99999999999999999999&x=1";
        let query = RankingQuery::parse(Some(query)).ok().unwrap();
        assert_eq!(
            (query.board.as_deref(), query.category.as_deref()),
            (Some("hot"), Some("a & b"))
        );
        assert_eq!((query.limit, query.offset, query.min_version), (Some(5), None, Some(u64::MAX)));
    }

    #[test]
    fn invalid_and_ambiguous_values_are_rejected() {
        for query in ["limit=0", "limit=1.5", "offset=-1", "min_version=x", "board=a&BOARD=b"] {
            assert!(RankingQuery::parse(Some(query)).is_err(), "{query}");
        }
    }
}
