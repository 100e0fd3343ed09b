//! Backward compatibility of stored data: every release must read what earlier releases wrote to
//! disk and to Redis. Never edit these fixtures.

use crate::support::{Node, RedisServer, Settings};

const CONFIG: &str = include_str!("../fixtures/stored/config.toml");
const SNAPSHOT: &str = include_str!("../fixtures/stored/v1.snapshot");
const FINGERPRINT: &str = "069b119f90c4d818";

/// Asserts that `node` serves the lists that are stored in [`SNAPSHOT`].
fn assert_serves_fixture_lists(node: &Node) {
    assert_eq!([node.get_ids(""), node.get_ids("category=odd")], [vec!["2", "1"], vec!["1"]]);
    assert_eq!(node.get("/ranking").parse_items()[1]["title"], "中文");
}

#[test]
fn format_1_snapshot_is_loaded_from_disk() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(format!("{FINGERPRINT}.v1.snapshot")), SNAPSHOT).unwrap();
    let settings = Settings::from_text(CONFIG)
        .set_env("HOTLIST__RANKING__SNAPSHOT_DIR", directory.path().display());
    assert_serves_fixture_lists(&Node::start(&settings));
}

#[test]
fn format_1_lists_are_loaded_from_redis() {
    let redis = RedisServer::start();
    for (field, record) in ["manifest", "0/", "0/odd"].into_iter().zip(SNAPSHOT.lines()) {
        redis.send_command::<()>(
            redis::cmd("HSET")
                .arg(format!("ranking:top_n:v1:{{{FINGERPRINT}}}"))
                .arg(field)
                .arg(record),
        );
    }
    assert_serves_fixture_lists(&Node::start(
        &Settings::from_text(CONFIG).set_env("HOTLIST__REDIS__URL", redis.url()),
    ));
}
