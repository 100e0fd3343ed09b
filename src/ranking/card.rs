//! An article as loaded by id from the database, and its card: the JSON that clients receive.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::candidates::Candidate;
use super::id::Id;

/// The public view of one article.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Card {
    #[schema(value_type = String)]
    pub id: Id,
    pub title: String,
    /// The start of the content, as plain text.
    #[serde(rename = "abstract")]
    pub excerpt: String,
    #[schema(value_type = String, format = DateTime)]
    pub published_at: DateTime<Utc>,
    pub categories: Vec<String>,
    /// The columns named in `articles.fields`.
    #[serde(flatten)]
    #[schema(value_type = HashMap<String, serde_json::Value>)]
    pub fields: BTreeMap<Arc<str>, Field>,
}

/// The value of a column in `articles.fields`. It is stored as JSON text, so that a decimal with
/// more digits than an `f64` loses no precision.
#[derive(Debug, Clone, Serialize)]
pub struct Field(pub Box<RawValue>);

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

/// All the rows that `articles.query` returns for one id. The default value, with no rows,
/// represents an article that the query does not return.
#[derive(Debug, Default, PartialEq)]
pub struct Article {
    /// The rows that can be ranked, each with the card that a list shows for it.
    pub rows: Vec<(Candidate, Arc<Card>)>,
    /// The card served when the article is requested by id. It can come from a row that cannot be
    /// ranked because a formula input is invalid.
    pub card: Option<Arc<Card>>,
    /// One message for each row that cannot be ranked, explaining why.
    pub skip_reasons: Vec<String>,
}

/// One decoded row of an article: its card, if it has a valid date, and either its candidate or the
/// reason why it cannot be ranked.
pub type ArticleRow = (Option<Card>, Result<Candidate, String>);

impl Article {
    /// Combines the rows of one id into an article. Every card receives the categories of all rows.
    ///
    /// The database may return the rows in any order, so they are sorted to make the result
    /// deterministic.
    pub fn from_rows(mut rows: Vec<ArticleRow>) -> Self {
        if rows.len() > 1 {
            let cards = rows.iter().flat_map(|(card, _)| card);
            let mut categories: Vec<_> = cards.flat_map(|card| card.categories.clone()).collect();
            categories.sort();
            categories.dedup();
            for card in rows.iter_mut().flat_map(|(card, _)| card) {
                card.categories.clone_from(&categories);
            }
            rows.sort_by_cached_key(|row| {
                (row.0.as_ref().map(|card| card.published_at), format!("{row:?}"))
            });
        }
        let mut article = Self { rows: Vec::with_capacity(rows.len()), ..Self::default() };
        for (card, candidate) in rows {
            let card = card.map(Arc::new);
            article.card = article.card.or_else(|| card.clone());
            match candidate {
                Ok(candidate) => article.rows.extend(card.map(|card| (candidate, card))),
                Err(reason) => article.skip_reasons.push(reason),
            }
        }
        article
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_row(category: &str, candidate: Result<Candidate, String>) -> ArticleRow {
        let card = Card {
            id: "1".into(),
            title: format!("Title in {category}"),
            excerpt: String::new(),
            published_at: DateTime::UNIX_EPOCH,
            categories: vec![category.to_owned()],
            fields: BTreeMap::new(),
        };
        (Some(card), candidate)
    }

    #[test]
    fn from_rows_merges_categories_regardless_of_row_order() {
        let mut rows = ["b", "a", "b"].map(|name| build_row(name, Ok(Candidate::default())));
        let article = Article::from_rows(rows.to_vec());
        assert!(article.rows.iter().all(|(_, card)| card.categories == ["a", "b"]));
        rows.rotate_left(1);
        assert_eq!(Article::from_rows(rows.to_vec()), article);
    }

    #[test]
    fn row_with_invalid_input_has_card_but_is_not_ranked() {
        let article = Article::from_rows(vec![build_row("a", Err("invalid likes".into()))]);
        assert!(article.card.is_some() && article.rows.is_empty());
        assert_eq!(article.skip_reasons, ["invalid likes"]);
    }
}
