//! One version of one list as JSON, and its pages.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use bytes::Bytes;
use chrono::{DateTime, SecondsFormat};
use foldhash::HashSet;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::body::Body;
use crate::ranking::Millis;
use crate::ranking::board::Board;
use crate::ranking::card::Card;
use crate::ranking::id::Id;
use crate::ranking::state::RankedList;

/// Increases with each publication. It is at least the database's time in Unix milliseconds.
pub type Version = u64;

const MAX_CACHED_PAGES: usize = 32;
/// The cached pages of a list hold at most this many times its number of items.
const MAX_CACHED_COPIES: usize = 4;

// The doc comments of `ListBody` and `Item` are published in the OpenAPI document.

/// A board's top articles, overall or in one category.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Ranking)]
pub struct ListBody<'a, I> {
    #[schema(value_type = String)]
    pub board: Cow<'a, str>,
    #[schema(value_type = Option<String>, required)]
    pub category: Option<Cow<'a, str>>,
    /// Grows whenever the list is published.
    #[schema(value_type = u64)]
    pub version: Version,
    /// The "now" of the scores.
    #[schema(format = DateTime)]
    pub generated_at: String,
    /// The list's length before `limit` and `offset`.
    pub total: usize,
    pub items: Vec<I>,
}

/// A card and its place in a list.
#[derive(Serialize, ToSchema)]
pub struct Item<'a> {
    pub rank: usize,
    /// Only on boards with `show_score`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    #[serde(flatten)]
    pub card: &'a Card,
}

/// A rendered list. It is immutable, apart from its cache of pages.
#[derive(Debug)]
pub struct List {
    pub version: Version,
    pub generated_at: Millis,
    pub body: Body,
    /// In rank order.
    items: Vec<ItemLocation>,
    /// Each page with its range of item indexes. Slots are filled in order and never cleared, so
    /// reading takes no lock.
    cached_pages: [OnceLock<(Range<usize>, Box<Body>)>; MAX_CACHED_PAGES],
    cached_item_count: AtomicUsize,
}

/// Which article an item shows, and where its JSON object is in the list's body.
#[derive(Debug)]
struct ItemLocation {
    id: Id,
    byte_range: Range<usize>,
}

/// The response body for one `offset` and `limit`.
pub enum Page<'a> {
    Cached(&'a Body),
    /// Built for a single request, so compressing it would cost more than it saves.
    Uncached(Bytes),
}

impl List {
    /// Renders `ranked`, the list of `board` for `category`, or its overall list for `None`.
    pub fn render(
        board: &Board,
        category: Option<&str>,
        version: Version,
        ranked: &RankedList,
    ) -> Arc<Self> {
        let rows = ranked.rows.iter().zip(&ranked.cards).zip(1..);
        let items = rows.map(|((row, card), rank)| Item {
            rank,
            score: board.show_score.then_some(row.score),
            card,
        });
        let json =
            render_json(&board.name, category, version, ranked.generated_at, items.collect());
        let list = Self::index_items(json, |index, _| Ok(ranked.cards[index].id.clone()));
        list.expect("a rendered list is valid JSON")
    }

    /// Renders the body of a list that has no articles.
    pub fn render_empty(
        board_name: &str,
        category: Option<&str>,
        version: Version,
        generated_at: Millis,
    ) -> Bytes {
        render_json(board_name, category, version, generated_at, Vec::new())
    }

    /// Parses the body of a list that was rendered earlier, or by another node.
    pub fn parse(json: Bytes) -> Result<Arc<Self>> {
        #[derive(Deserialize)]
        struct ItemId {
            id: Id,
        }
        Self::index_items(json, |_, item| Ok(serde_json::from_str::<ItemId>(item.get())?.id))
    }

    /// Builds a list around the body `json`. `get_id` receives each item's index and JSON.
    fn index_items(
        json: Bytes,
        get_id: impl Fn(usize, &RawValue) -> Result<Id>,
    ) -> Result<Arc<Self>> {
        let body: ListBody<&RawValue> = serde_json::from_slice(&json)?;
        let mut items = Vec::with_capacity(body.items.len());
        for (index, item) in body.items.into_iter().enumerate() {
            let start = item.get().as_ptr().addr() - json.as_ptr().addr();
            let byte_range = start..start + item.get().len();
            items.push(ItemLocation { id: get_id(index, item)?, byte_range });
        }
        Ok(Arc::new(Self {
            version: body.version,
            generated_at: DateTime::parse_from_rfc3339(&body.generated_at)?.timestamp_millis(),
            items,
            body: Body::new(json.clone()),
            cached_pages: Default::default(),
            cached_item_count: AtomicUsize::new(0),
        }))
    }

    /// The number of items.
    pub fn item_count(&self) -> usize {
        self.items.len()
    }

    /// The ids of the listed articles, in rank order.
    pub fn iter_ids(&self) -> impl Iterator<Item = &Id> {
        self.items.iter().map(|item| &item.id)
    }

    /// Returns a copy with the given `version`, without the articles in `removed_ids`, and with
    /// its ranks renumbered.
    pub fn without_articles(&self, removed_ids: &HashSet<Id>, version: Version) -> Arc<Self> {
        // Raw values keep every digit of a wide decimal, and `IndexMap` keeps the order of keys.
        type RawItem = IndexMap<String, Box<RawValue>>;
        let rebuild = || {
            let mut body: ListBody<RawItem> = serde_json::from_slice(&self.body.plain)?;
            let mut ids = self.iter_ids();
            body.items.retain(|_| ids.next().is_some_and(|id| !removed_ids.contains(id)));
            for (item, rank) in body.items.iter_mut().zip(1_usize..) {
                item.insert("rank".to_owned(), to_raw_value(&rank)?);
            }
            let body = ListBody { version, total: body.items.len(), ..body };
            Self::parse(serde_json::to_vec(&body)?.into())
        };
        rebuild().expect("the body was parsed when the list was built")
    }

    /// Returns the body with at most `limit` items, after skipping `offset`. The first pages
    /// that are requested are cached, up to `MAX_CACHED_PAGES` and `MAX_CACHED_COPIES`.
    pub fn get_page(&self, offset: usize, limit: usize) -> Page<'_> {
        let range =
            offset.min(self.item_count())..offset.saturating_add(limit).min(self.item_count());
        if range.len() == self.item_count() {
            return Page::Cached(&self.body);
        }
        for slot in &self.cached_pages {
            if slot.get().is_none() {
                let cached_item_count = self.cached_item_count.load(Ordering::Relaxed);
                if cached_item_count + range.len() > MAX_CACHED_COPIES * self.item_count() {
                    break;
                }
                if slot.set((range.clone(), Box::new(Body::new(self.build_page(&range))))).is_ok() {
                    self.cached_item_count.fetch_add(range.len(), Ordering::Relaxed);
                }
            }
            if let Some((_, body)) = slot.get().filter(|(cached_range, _)| *cached_range == range) {
                return Page::Cached(body);
            }
        }
        Page::Uncached(self.build_page(&range))
    }

    /// Copies the body with only the items whose indexes are in `range`.
    fn build_page(&self, range: &Range<usize>) -> Bytes {
        let json = &self.body.plain;
        let get_byte_range = |items: &[ItemLocation]| {
            Some(items.first()?.byte_range.start..items.last()?.byte_range.end)
        };
        let all_items = get_byte_range(&self.items).unwrap_or_default();
        let page_items = get_byte_range(&self.items[range.clone()]).unwrap_or_default();
        [&json[..all_items.start], &json[page_items], &json[all_items.end..]].concat().into()
    }
}

fn render_json(
    board_name: &str,
    category: Option<&str>,
    version: Version,
    generated_at: Millis,
    items: Vec<Item>,
) -> Bytes {
    let generated_at = DateTime::from_timestamp_millis(generated_at).unwrap_or_default();
    let body = ListBody {
        board: board_name.into(),
        category: category.map(Cow::from),
        version,
        generated_at: generated_at.to_rfc3339_opts(SecondsFormat::Millis, true),
        total: items.len(),
        items,
    };
    serde_json::to_vec(&body).expect("a list has only string keys").into_boxed_slice().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::test_support::proptest_config;

    /// Builds the body of a list of `ids`. Each title imitates the JSON around it, and each
    /// `price` has more digits than an `f64` holds.
    fn build_body(version: Version, ids: &[&str]) -> String {
        let items = ids.iter().zip(1..).map(|(id, rank)| {
            let (id, title) = (Value::from(*id), Value::from(r#""},{"rank":9,"id":"a""#));
            format!(r#"{{"rank":{rank},"id":{id},"title":{title},"price":0.12345678901234567890}}"#)
        });
        let (total, items) = (ids.len(), items.collect::<Vec<_>>().join(","));
        format!(
            r#"{{"board":"hot","category":null,"version":{version},"generated_at":"2027-01-04T21:15:07.807Z","total":{total},"items":[{items}]}}"#
        )
    }

    const IDS: [&str; 5] = ["1", "a", "中\"文", "4,", "5"];

    #[test]
    fn parsed_list_knows_its_ids() {
        let list = List::parse(build_body(1, &IDS).into()).unwrap();
        assert_eq!(list.iter_ids().map(|id| &**id).collect::<Vec<_>>(), IDS);
    }

    proptest! {
        #![proptest_config(proptest_config(64))]

        #[test]
        fn removing_articles_equals_rendering_without_them(
            kept_ids in proptest::sample::subsequence(&IDS[..], 0..=IDS.len()),
        ) {
            let removed_ids = IDS.into_iter().filter(|id| !kept_ids.contains(id)).map(Id::from);
            let list = List::parse(build_body(1, &IDS).into()).unwrap();
            let shortened = list.without_articles(&removed_ids.collect(), 2);
            prop_assert_eq!(&shortened.body.plain, &build_body(2, &kept_ids));
        }

        #[test]
        fn page_equals_a_slice_of_the_items(
            requests in proptest::collection::vec((0..7_usize, 1..7_usize), 1..40),
        ) {
            let list = List::parse(build_body(1, &IDS).into()).unwrap();
            for (offset, limit) in requests {
                let mut expected: Value = serde_json::from_slice(&list.body.plain).unwrap();
                let items = expected["items"].as_array().unwrap().iter().skip(offset).take(limit);
                expected["items"] = items.cloned().collect();
                let page = match list.get_page(offset, limit) {
                    Page::Cached(body) => body.plain.clone(),
                    Page::Uncached(bytes) => bytes,
                };
                prop_assert_eq!(serde_json::from_slice::<Value>(&page).unwrap(), expected);
            }
        }
    }
}
