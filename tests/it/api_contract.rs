//! Golden tests for the names that clients, dashboards and alert rules depend on.
//!
//! A change may add to the files in `tests/fixtures/api/`, but must not rename or remove anything.

use serde_json::Value;

use crate::support::{Database, Node, RedisServer, Settings};

#[test]
fn openapi_document_matches_golden_file() {
    let mut expected: Value =
        serde_json::from_str(include_str!("../fixtures/api/openapi.json")).unwrap();
    expected["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    let db = Database::create_sqlite().with_articles(1);
    assert_eq!(Node::start(&Settings::new(&db)).get("/openapi.json").json(), expected);
}

#[test]
fn status_keys_and_metric_names_match_golden_files() {
    let (db, redis) = (Database::create_mysql().with_articles(1), RedisServer::start());
    let settings = (Settings::new(&db).with_redis(redis.port).with_cards().with_binlog())
        .set("boards.all-time.score", "likes")
        .set("ranking.default_board", "hot")
        .set("ranking.snapshot_dir", "data")
        .set("export.url", "file://export");
    let node = Node::start(&settings);

    let status = node.get_status();
    let status_keys = status.as_object().unwrap().keys().map(String::as_str);
    assert_same_lines(status_keys, include_str!("../fixtures/api/status-keys.txt"));

    let metrics = node.admin.get("/metrics", &[]).text();
    let types = metrics.lines().filter(|line| line.starts_with("# TYPE"));
    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    let series = samples.map(|sample| sample.rsplit_once(' ').unwrap().0);
    assert_same_lines(types.chain(series), include_str!("../fixtures/api/metrics.txt"));
}

/// Asserts that `actual`, once sorted, equals the lines of `golden_file`.
#[track_caller]
fn assert_same_lines<'a>(actual: impl Iterator<Item = &'a str>, golden_file: &str) {
    let mut actual: Vec<_> = actual.collect();
    actual.sort_unstable();
    assert_eq!(actual, golden_file.lines().collect::<Vec<_>>());
}
