//! The fingerprint: a hash of the database's address and of every setting that determines the
//! content of lists and cards.
//!
//! It is part of Redis keys and of the snapshot's file name, so its input must not change between
//! releases.

use serde_json::json;

use super::articles::Articles;
use super::database::Database;

pub fn compute_fingerprint(database: &Database, articles: &Articles) -> String {
    let boards = articles.boards.iter().map(|board| {
        json!([
            board.name,
            board.formula.text(),
            board.size,
            board.show_score,
            board.window,
            board.condition,
            board.per_author
        ])
    });
    let input = json!([
        database.address(),
        database.get_option("collation"),
        database.get_option("timezone"),
        articles.query,
        articles.fields,
        articles.time_zone.map(|zone| zone.to_string()),
        articles.content_format,
        articles.abstract_length,
        boards.collect::<Vec<_>>(),
    ]);
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(input.to_string().as_bytes()))
}
