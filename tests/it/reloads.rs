//! Reloading the config with `POST /reload` and SIGHUP. Each reload starts a new config generation,
//! which replaces the active one only if it starts successfully.

use serde_json::Value;

use crate::support::{
    ARTICLES_QUERY, Database, FaultProxy, Node, PASSWORD, RedisServer, Settings,
    assert_contains_all, find_free_port, set_query_delay, settings_with_query_delay, wait_for,
    wait_for_sleeping_query,
};

#[test]
fn reload_is_atomic() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let settings = Settings::new(&db).with_redis(redis.port);
    let node = Node::start(&settings);
    for (invalid_settings, expected_error) in [
        (settings.clone().set("boards.hot.score", "likes +"), "boards.hot.score"),
        (settings.clone().set("boards.hot.score", "lieks"), "lieks"),
        (settings.clone().set("database.url", db.url_with_port(find_free_port())), "refused"),
        (
            settings.clone().set("database.url", db.url().replace(PASSWORD, "wrong")),
            "Access denied",
        ),
        (Settings::from_text("not toml"), "line 1"),
    ] {
        node.reload_config(&invalid_settings).assert_error(400, expected_error);
        assert_eq!(node.get_ids(""), ["2", "1"]);
    }
    // The second reload restores the original config. Its lists are still in Redis, with a lower
    // version than the lists that the node is serving.
    for (score, expected) in [("-likes", ["1", "2"]), ("likes", ["2", "1"])] {
        let previous_version = node.get_version("");
        assert_eq!(
            node.reload_config(&settings.clone().set("boards.hot.score", score)).status,
            204
        );
        assert_eq!(node.get_ids(""), expected);
        assert!(node.get_version("") > previous_version);
    }
}

#[test]
fn sighup_reloads_the_config_and_switches_the_log_format_to_json() {
    let db = Database::create_sqlite().with_articles(2);
    let node = Node::start(&Settings::new(&db));
    node.write_config(&Settings::new(&db).set("boards.hot.size", 1).set("log.format", "json"));
    node.process.send_signal("HUP");
    node.wait_for_ids("", &["2"]);
    node.wait_for_log("reloaded");
    let log = node.process.read_log();
    let line: Value =
        serde_json::from_str(log.lines().find(|line| line.contains("reloaded")).unwrap()).unwrap();
    assert_eq!(line["level"], "INFO");
    assert_contains_all(&log, &["INFO listening on"]);
}

#[test]
fn reloads_do_not_leak_connections() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let settings = Settings::new(&db).with_redis(redis.port).with_cards().with_binlog();
    let node = Node::start(&settings);
    for _ in 0..12 {
        assert_eq!(node.reload_config(&settings).status, 204);
        assert_eq!(node.get("/articles/1").status, 200);
        node.wait_for_status("binlog", "following");
    }
    wait_for("old connections to close", || node.process.count_open_files() < 28);
}

#[test]
fn reload_loses_no_invalidation_and_never_lowers_the_version() {
    let db = Database::create_mysql().with_articles(4);
    let settings = Settings::new(&db).set("boards.hot.size", 2);
    let node = Node::start(&settings);
    // The new config fetches the top articles slowly, so the takedown arrives during that fetch.
    let slow_title_query = ARTICLES_QUERY.replace("a.title", "CONCAT(a.title, SLEEP(1)) AS title");
    let version = std::thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(
                node.reload_config(&settings.clone().with_query(&slow_title_query)).status,
                204
            )
        });
        wait_for_sleeping_query(&db);
        db.hide_article(4);
        node.invalidate_articles(&[4]);
        node.wait_for_ids("", &["3", "2"]);
        node.get_version("")
    });
    assert_eq!(node.get_ids(""), ["3", "2"]);
    assert!(node.get_version("") > version);

    let settings = settings.set("live.recheck_after", "3s");
    assert_eq!(node.reload_config(&settings).status, 204);
    // Once this change has been applied, only its recheck can find the removal.
    db.set_likes(3, 9);
    node.invalidate_articles(&[3]);
    wait_for("the new like count", || node.get("/ranking").parse_items()[0]["likes"] == 9);
    assert_eq!(node.reload_config(&settings).status, 204);
    db.hide_article(3);
    node.wait_for_ids("", &["2", "1"]);
}

#[test]
fn reverting_the_config_does_not_restore_hidden_articles() {
    let (db, redis) = (Database::create_mysql().with_articles(4), RedisServer::start());
    let old_settings = settings_with_query_delay(&db)
        .with_redis(redis.port)
        .with_cards()
        .set("ranking.snapshot_dir", "data");
    let old_settings = old_settings.set("live.recheck_after", "1h");
    let new_settings = old_settings.clone().set("boards.hot.size", 3);
    let (mut holder, node) = (Node::start(&old_settings), Node::start(&old_settings));
    assert_eq!(node.get("/articles/4").status, 200);
    assert_eq!(node.reload_config(&new_settings).status, 204);
    // After this refresh, the old config's lists in Redis are newer than those on the node's disk.
    holder.refresh_lists();
    holder.stop();
    db.hide_article(4);
    node.invalidate_articles(&[4]);
    node.wait_for_ids("", &["3", "2", "1"]);

    let version = node.get_version("");
    set_query_delay(&db, 1);
    assert_eq!(node.reload_config(&old_settings).status, 204);
    assert_eq!(node.get_ids(""), ["3", "2"]);
    assert!(node.get_version("") >= version);
    assert_eq!(node.get("/articles/4").status, 404);
}

#[test]
fn event_published_while_a_reload_connects_to_redis_is_received() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let (settings, proxy) =
        (Settings::new(&db).set("cards.ttl", "1h"), FaultProxy::start(redis.port));
    let holder = Node::start(&settings.clone().with_redis(redis.port));
    let settings = settings.with_redis(proxy.port);
    let node = Node::start(&settings);
    assert_eq!(node.get("/articles/2").status, 200);
    proxy.stall();
    assert_eq!(node.reload_config(&settings).status, 204);
    db.hide_article(2);
    holder.invalidate_articles(&[2]);
    proxy.restore();
    wait_for("the card to return 404", || node.get("/articles/2").status == 404);
}
