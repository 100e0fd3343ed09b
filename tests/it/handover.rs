//! A reload that keeps the fingerprint continues the previous generation's work, with no scan.

use crate::support::{
    ARTICLES_QUERY, Database, FaultProxy, MysqlServer, Node, PASSWORD, RedisServer, Settings,
    find_free_port, get_roles, set_query_delay, settings_with_query_delay, start_slow_scan,
    unix_time_millis, wait_for, wait_for_holder, wait_for_sleeping_query,
};

/// Reloads `node` with `settings`, and asserts that the reload succeeds.
#[track_caller]
fn reload_node(node: &Node, settings: &Settings) {
    assert_eq!(node.reload_config(settings).status, 204);
}

/// Returns the number of scans, with any outcome, that `nodes` have finished.
fn count_scans(nodes: &[Node]) -> f64 {
    nodes.iter().map(|node| node.get_metric("scans_total")).sum()
}

/// Returns settings in which looking up an article takes `read_cnt` seconds, with no recheck.
fn settings_with_slow_lookups(db: &Database) -> Settings {
    let query = ARTICLES_QUERY.replace("a.title", "CONCAT(a.title, SLEEP(i.read_cnt)) AS title");
    Settings::new(db).with_query(&query).set("live.recheck_after", "1h")
}

/// Moves article 1 to the top, and blocks a node with [`settings_with_slow_lookups`] in the lookup
/// of that change. Later lookups do not block.
fn block_ranker_in_lookup(db: &Database, node: &Node) {
    db.execute("UPDATE interactives SET like_cnt = 9, read_cnt = 600 WHERE biz_id = 1");
    node.invalidate_articles(&[1]);
    wait_for_sleeping_query(db);
    db.execute("UPDATE interactives SET read_cnt = 0");
}

#[test]
fn ranking_state_survives_a_reload() {
    for db in Database::create_on_each_backend().map(|db| db.with_articles(4)) {
        let settings = Settings::new(&db).set("boards.hot.size", 2);
        let nodes = [Node::start(&settings)];
        let [node] = &nodes;
        let list_before_reload = node.get("/ranking").text();
        reload_node(node, &settings.set("http.cache_control", "no-cache"));
        let response = node.get("/ranking");
        assert_eq!(response.status_and_cache_tier(), (200, "local"));
        assert_eq!(response.header("cache-control"), "no-cache");
        assert_eq!(response.text(), list_before_reload);

        // Only the ranking state knows which article moves up.
        db.hide_article(4);
        node.invalidate_articles(&[4]);
        node.wait_for_ids("", &["3", "2"]);
        assert_eq!(count_scans(&nodes), 1.0);
    }
}

#[test]
fn reloads_keep_the_lease_the_cards_and_the_bloom_filter() {
    let (db, redis) = (Database::create_mysql().with_articles(3), RedisServer::start());
    let settings = Settings::new(&db).with_redis(redis.port).with_cards().with_binlog();
    let settings = settings.set("live.recheck_after", "1h");
    let nodes = [Node::start(&settings), Node::start(&settings)];
    assert_eq!(wait_for_holder(&nodes), 0);
    let read_keys = || -> [Vec<u8>; 2] {
        ["lease", "filter"].map(|kind| redis.query(&format!("GET {}", redis.wait_for_key(kind))))
    };
    let initial_values = read_keys();
    for node in nodes.iter().cycle().take(6) {
        assert_eq!(node.get("/articles/1").status, 200);
        reload_node(node, &settings);
        assert_eq!(get_roles(&nodes), ["holder", "follower"]);
        nodes[0].wait_for_status("binlog", "following");
        assert_eq!(node.get("/articles/1").status_and_cache_tier(), (200, "local"));
    }
    db.hide_article(3);
    nodes.iter().for_each(|node| node.wait_for_ids("", &["2", "1"]));
    assert_eq!(count_scans(&nodes), 1.0);
    assert_eq!(read_keys(), initial_values);
}

#[test]
fn running_scan_survives_reloads() {
    let db = Database::create_mysql().with_articles(4);
    let settings = settings_with_query_delay(&db).set("live.recheck_after", "1h");
    let nodes = [Node::start(&settings)];
    let [node] = &nodes;
    // Without category lists, article 2 is never listed, so only a scan reads it.
    db.execute("UPDATE articles SET category = ''");
    db.set_likes(1, 9);
    start_slow_scan(&db, node, 4);
    // A scan that started after this would see the like count of article 2.
    db.set_likes(2, 99);
    set_query_delay(&db, 0);
    db.hide_article(4);
    node.invalidate_articles(&[4]);
    (0..6).for_each(|_| reload_node(node, &settings));
    node.wait_for_ids("", &["1", "3"]);
    wait_for("the scan to be counted", || count_scans(&nodes) == 2.0);
}

#[test]
fn lookup_that_a_reload_interrupts_is_repeated() {
    let db = Database::create_mysql().with_articles(3);
    let settings = settings_with_slow_lookups(&db);
    let nodes = [Node::start(&settings)];
    let [node] = &nodes;
    block_ranker_in_lookup(&db, node);
    reload_node(node, &settings);
    node.wait_for_ids("", &["1", "3", "2"]);
    assert_eq!(count_scans(&nodes), 1.0);
}

#[test]
fn change_feed_resumes_at_its_position() {
    let mysql = MysqlServer::start(&[]);
    let (db, proxy) = (mysql.create_database().with_articles(5), FaultProxy::start(mysql.port));
    let settings = Settings::new(&db).set("database.url", db.url_with_port(proxy.port));
    let settings = settings.with_binlog().set("live.recheck_after", "1h");
    let nodes = [Node::start(&settings)];
    let [node] = &nodes;
    let mut expected_ids = vec!["5", "4", "3", "2", "1"];
    let enable_compression = match MysqlServer::is_mariadb() {
        true => "DO 0",
        false => "SET SESSION binlog_transaction_compression = ON",
    };
    // The position must follow the log into a new file, and past a compressed transaction.
    for statement in ["FLUSH BINARY LOGS", enable_compression] {
        db.execute(statement);
        db.hide_article(expected_ids.remove(0));
        node.wait_for_ids("", &expected_ids);
        // The open connection never delivers this removal, so the next one must.
        proxy.blackhole_connections();
        db.hide_article(expected_ids.remove(0));
        reload_node(node, &settings);
        node.wait_for_ids("", &expected_ids);
    }
    assert_eq!(count_scans(&nodes), 1.0);
    assert!(!node.process.read_log().contains("live.binlog is failing"));
}

#[test]
fn holder_that_disables_redis_keeps_its_ranking_state_and_releases_the_lease() {
    let (db, redis) = (Database::create_mysql().with_articles(3), RedisServer::start());
    let settings = Settings::new(&db).with_redis(redis.port).set("boards.hot.size", 2);
    let settings = settings.set("ranking.local_ttl", "1ms");
    let nodes = [Node::start(&settings)];
    let [node] = &nodes;
    reload_node(node, &settings.set("redis.enabled", false));
    assert_eq!(node.get("/ranking").status_and_cache_tier(), (200, "local"));
    assert!(redis.find_keys("*:lease:*").is_empty());
    db.hide_article(3);
    node.invalidate_articles(&[3]);
    node.wait_for_ids("", &["2", "1"]);
    assert_eq!(count_scans(&nodes), 1.0);
}

#[test]
fn new_schedule_snapshot_directory_and_export_take_effect() {
    let db = Database::create_sqlite().with_articles(2);
    let node = Node::start(&Settings::new(&db));
    let settings =
        Settings::new(&db).set("ranking.snapshot_dir", "data").set("export.url", "file://out");
    reload_node(&node, &settings);
    let fingerprint = node.get_status()["fingerprint"].as_str().unwrap().to_owned();
    for path in [format!("data/{fingerprint}.v1.snapshot"), "out/hot/top.json".to_owned()] {
        wait_for(&path, || node.resolve_path(&path).exists());
    }
    db.hide_article(2);
    reload_node(&node, &settings.with_scan_every_second());
    node.wait_for_ids("", &["1"]);
}

#[test]
fn unread_event_is_applied_after_redis_is_disabled() {
    let (db, redis) = (Database::create_mysql().with_articles(3), RedisServer::start());
    let proxy = FaultProxy::start(redis.port);
    let settings = Settings::new(&db).with_redis(proxy.port);
    let node = Node::start(&settings);
    let other_node = Node::start(&settings.clone().with_redis(redis.port));
    db.hide_article(3);
    // The event reaches the stream, but not the connection on which the holder reads it.
    proxy.blackhole_connections();
    other_node.invalidate_articles(&[3]);
    reload_node(&node, &settings.set("redis.enabled", false));
    node.wait_for_ids("", &["2", "1"]);
}

#[test]
fn tick_that_the_ranker_has_not_handled_survives_a_reload() {
    let db = Database::create_mysql().with_articles(3);
    let settings = settings_with_slow_lookups(&db);
    let node = Node::start(&settings.clone().with_scan_every_second());
    block_ranker_in_lookup(&db, &node);
    let blocked_at = unix_time_millis();
    wait_for("a tick to fire", || unix_time_millis() > blocked_at + 2500);
    // Only a scan would find this removal, and the new schedule has no further tick.
    db.hide_article(3);
    reload_node(&node, &settings);
    node.wait_for_ids("", &["1", "2"]);
}

#[test]
fn failed_scan_is_repeated_if_the_timeout_changes() {
    for waits_for_failure in [true, false] {
        let db = Database::create_mysql().with_articles(2);
        let settings = settings_with_query_delay(&db).set("database.timeout", "2s");
        set_query_delay(&db, 3);
        let node = Node::spawn(&settings);
        wait_for_sleeping_query(&db);
        wait_for("the scan to fail", || !waits_for_failure || node.get_scan_count("failed") == 1.0);
        reload_node(&node, &settings.set("database.timeout", "60s"));
        wait_for("the repeated scan", || node.get("/readyz").status == 200);
    }
}

#[test]
fn password_rotation_during_the_first_scan_is_not_fatal() {
    let mysql = MysqlServer::start(&[]);
    let db = mysql.create_database().with_articles(2);
    let settings = settings_with_query_delay(&db);
    set_query_delay(&db, 3);
    let node = Node::spawn(&settings);
    wait_for_sleeping_query(&db);
    db.execute("ALTER USER hotlist IDENTIFIED BY 'rotated'");
    reload_node(&node, &settings.set("database.url", db.url().replace(PASSWORD, "rotated")));
    wait_for("the repeated scan", || node.get("/readyz").status == 200);
}

#[test]
fn adding_a_change_feed_or_redis_starts_a_scan() {
    let db = Database::create_mysql().with_articles(3);
    let settings = Settings::new(&db);
    let node = Node::start(&settings);
    db.hide_article(3);
    reload_node(&node, &settings.clone().with_binlog());
    node.wait_for_ids("", &["2", "1"]);

    reload_node(&node, &settings);
    db.hide_article(2);
    // Nothing listens on this port, so the node becomes solo in a new term.
    reload_node(&node, &settings.with_redis(find_free_port()));
    node.wait_for_ids("", &["1"]);
}
