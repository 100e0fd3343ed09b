//! The settings that determine lists and cards: `[articles]` and `[boards]`.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::database::Backend;
use super::file::{self, Settings};
use super::statement::clean_statement;
use super::values::{DAY, MILLISECOND, parse_count, parse_enum};
use super::zone::Zone;
use crate::ranking::Millis;
use crate::ranking::board::Board;
use crate::ranking::excerpt::{ContentFormat, MAX_CONTENT_BYTES};
use crate::ranking::formula::Formula;
use crate::ranking::limits::{MAX_BOARDS, MAX_LIST_SIZE};

const CONTENT_FORMATS: &[(&str, ContentFormat)] = &[
    ("text", ContentFormat::Text),
    ("html", ContentFormat::Html),
    ("markdown", ContentFormat::Markdown),
];

pub struct Articles {
    /// The owner's query: one statement that is safe to embed as a subquery on its own lines.
    pub query: String,
    /// The further columns that cards include, sorted by name.
    pub fields: Vec<Arc<str>>,
    pub time_zone: Option<Zone>,
    pub content_format: Option<ContentFormat>,
    pub abstract_length: usize,
    /// Sorted by name. Stored lists identify a board by its index here.
    pub boards: Arc<[Board]>,
    /// The columns that the formulas read, in lower case.
    pub inputs: Vec<String>,
}

impl Articles {
    pub(super) fn from_settings(settings: &Settings, backend: Backend) -> Result<Self> {
        let Settings { articles, boards, .. } = settings;
        ensure!(!boards.is_empty(), "boards: add one, such as [boards.hot] with a score");
        ensure!(boards.len() <= MAX_BOARDS, "boards: more than the limit of {MAX_BOARDS} boards");
        let mut inputs = Vec::new();
        let boards =
            boards.iter().map(|(name, board)| parse_board(name, board, backend, &mut inputs));
        let time_zone = articles.time_zone.as_deref().map(Zone::parse);
        let format = articles.content_format.as_deref();
        let length = articles.abstract_length.as_deref().unwrap_or("128");
        Ok(Self {
            query: clean_statement(&articles.query, backend).context("articles.query")?,
            fields: parse_fields(&articles.fields.to_items()).context("articles.fields")?,
            time_zone: time_zone.transpose().context("articles.time_zone")?,
            content_format: format
                .map(|format| parse_enum("articles.content_format", format, CONTENT_FORMATS))
                .transpose()?,
            abstract_length: parse_count(
                "articles.abstract_length",
                length,
                1..=MAX_CONTENT_BYTES,
            )?,
            boards: boards.collect::<Result<_>>()?,
            inputs,
        })
    }

    /// Returns the index of the board called `name`, ignoring case and surrounding spaces.
    pub fn find_board(&self, name: &str) -> Option<usize> {
        self.boards.iter().position(|board| board.name.eq_ignore_ascii_case(name.trim()))
    }

    /// Returns the board names as a comma-separated list, for messages.
    pub fn format_board_names(&self) -> String {
        self.boards.iter().map(|board| board.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Returns the index of the board called `name`. With no name, there must be exactly one board.
    pub(super) fn resolve_default_board(&self, name: Option<&str>) -> Result<usize> {
        let only_board = (self.boards.len() == 1).then_some(0);
        let index = name.map_or(only_board, |name| self.find_board(name));
        index.with_context(|| {
            format!("ranking.default_board: set it to one of {}", self.format_board_names())
        })
    }
}

pub fn is_valid_board_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    (1..=64).contains(&name.len()) && name.chars().all(is_allowed)
}

/// Validates `[boards.NAME]`, and appends the columns that its formula reads to `inputs`.
fn parse_board(
    name: &str,
    board: &file::Board,
    backend: Backend,
    inputs: &mut Vec<String>,
) -> Result<Board> {
    ensure!(
        is_valid_board_name(name),
        "boards.{name}: a board's name is 1 to 64 of a-z, 0-9, - and _"
    );
    let qualify = |key: &str| format!("boards.{name}.{key}");
    ensure!(
        board.window.is_none_or(|window| (MILLISECOND..=DAY * 365_000).contains(&window)),
        "{}: must be from 1ms to 999 years; leave it out for all time",
        qualify("window")
    );
    let formula = Formula::parse(board.score.trim(), inputs);
    let condition = board.condition.as_deref().filter(|condition| !condition.trim().is_empty());
    let condition = condition.map(|condition| clean_statement(condition, backend));
    let per_author = board.per_author.as_deref();
    Ok(Board {
        name: name.to_owned(),
        formula: formula.map_err(|error| anyhow!("{}: {error}", qualify("score")))?,
        size: parse_count(
            &qualify("size"),
            board.size.as_deref().unwrap_or("100"),
            1..=MAX_LIST_SIZE,
        )?,
        show_score: board.show_score,
        window: board.window.map(|window| window.as_millis() as Millis),
        condition: condition.transpose().with_context(|| qualify("where"))?,
        per_author: per_author
            .map(|count| parse_count(&qualify("per_author"), count, 1..=MAX_LIST_SIZE))
            .transpose()?,
    })
}

/// Validates `articles.fields`, and returns it sorted and without duplicates.
fn parse_fields(names: &[&str]) -> Result<Vec<Arc<str>>> {
    let mut fields: Vec<Arc<str>> = Vec::new();
    for name in names {
        match name.to_lowercase().as_str() {
            // Every card has these already.
            "id" | "title" | "published_at" => {}
            "content" => bail!("`content` is never served whole; cards have its abstract"),
            "rank" | "score" | "abstract" | "categories" => {
                bail!("`{name}` is a key that items already use; rename the column with AS")
            }
            _ if fields.iter().any(|field| field.eq_ignore_ascii_case(name)) => {}
            // The widget and the export look for these by name.
            known @ ("url" | "image") => fields.push(known.into()),
            _ => fields.push(Arc::from(*name)),
        }
    }
    fields.sort();
    Ok(fields)
}
