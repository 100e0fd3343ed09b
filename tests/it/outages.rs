//! Behaviour while MySQL, Redis or a node is unavailable. These tests cover each row of the outage
//! table in `docs/operations.md`.

use crate::support::{
    Database, FaultProxy, MysqlServer, Node, PASSWORD, RedisServer, Settings, chaos, get_roles,
    set_query_delay, settings_with_query_delay, start_slow_scan, wait_for, wait_for_fresh_lists,
    wait_for_holder,
};

#[test]
fn lists_are_served_through_mysql_outage_redis_outage_and_node_restart() {
    let (mut mysql, mut redis) = (MysqlServer::start(&[]), RedisServer::start());
    let db = mysql.create_database().with_articles(2);
    let settings = (Settings::new(&db).with_redis(redis.port).with_scan_every_second())
        .set("ranking.local_ttl", "200ms")
        .set("ranking.snapshot_dir", "data");
    let mut first_node = Node::start(&settings);
    redis.wait_for_key("top_n");

    mysql.process.kill();
    first_node.wait_for_status("mysql", "down");
    wait_for("the list to be served from Redis", || {
        first_node.get("/ranking").status_and_cache_tier() == (200, "redis")
    });
    let second_node = Node::start(&settings);
    assert_eq!(second_node.get_ids(""), ["2", "1"]);

    redis.process.kill();
    for node in [&first_node, &second_node] {
        wait_for("the stale local list to be served", || {
            node.get("/ranking").json()["total"] == 2
                && node.get("/ranking").status_and_cache_tier() == (200, "stale")
        });
    }
    let body_before_restart = first_node.get("/ranking").text();
    first_node.stop();
    first_node.restart();
    assert_eq!(
        (first_node.get("/ranking").status_and_cache_tier(), first_node.get("/ranking").text()),
        ((200, "stale"), body_before_restart)
    );
    assert_eq!(first_node.get("/readyz").status, 200);

    mysql.restart();
    redis.restart();
    let nodes = [first_node, second_node];
    wait_for_holder(&nodes);
    wait_for_fresh_lists(&nodes);
    assert!(nodes.iter().all(|node| !node.process.read_log().contains(PASSWORD)));
}

#[test]
fn node_without_lists_returns_503_and_scans_when_mysql_recovers() {
    let (db, proxy) = (
        Database::create_mysql().with_articles(1),
        FaultProxy::start(MysqlServer::get_shared().port),
    );
    proxy.disconnect();
    let node = Node::spawn(&Settings::new(&db).set("database.url", db.url_with_port(proxy.port)));
    node.get("/readyz").assert_error(503, "no list");
    let response = node.get("/ranking");
    response.assert_error(503, "no list");
    assert_eq!(response.header("retry-after"), "2");
    proxy.restore();
    let mut cache_tier = String::new();
    wait_for("the first scan", || {
        cache_tier = node.get("/ranking").header("x-cache").to_owned();
        !cache_tier.is_empty()
    });
    assert_eq!(cache_tier, "database");
}

#[test]
fn disconnected_or_stalled_scan_leaves_the_list_unchanged() {
    let (db, proxy) = (
        Database::create_mysql().with_articles(3),
        FaultProxy::start(MysqlServer::get_shared().port),
    );
    let settings = settings_with_query_delay(&db)
        .set("database.url", db.url_with_port(proxy.port))
        .set("database.timeout", "3s");
    let node = Node::start(&settings);
    for (expected_failure_count, inject_fault) in
        [(1.0, FaultProxy::disconnect as fn(&FaultProxy)), (2.0, FaultProxy::stall)]
    {
        let previous_body = node.get("/ranking").text();
        start_slow_scan(&db, &node, 2);
        inject_fault(&proxy);
        wait_for("the scan to fail", || node.get_scan_count("failed") >= expected_failure_count);
        assert_eq!(node.get("/ranking").text(), previous_body);
        set_query_delay(&db, 0);
        proxy.restore();
        node.refresh_lists();
    }
}

#[test]
fn nodes_rank_independently_during_redis_outage_and_elect_a_holder_afterwards() {
    let (db, mut redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let proxy = FaultProxy::start(redis.port);
    let settings = Settings::new(&db).with_redis(proxy.port).with_scan_every_second();
    let nodes = [Node::start(&settings), Node::start(&settings)];
    for fault in ["refusing", "hung", "full"] {
        wait_for_holder(&nodes);
        match fault {
            "refusing" => redis.process.kill(),
            "hung" => proxy.stall(),
            _ => redis.execute("CONFIG SET maxmemory 1"),
        }
        wait_for(&format!("both nodes to become solo while Redis is {fault}"), || {
            get_roles(&nodes) == ["solo", "solo"]
        });
        assert_eq!(nodes[1].get_status()["redis"], "down");
        wait_for_fresh_lists(&nodes);
        redis.restart();
        proxy.restore();
        redis.wait_for_key("top_n");
    }
    let follower = &nodes[1 - wait_for_holder(&nodes)];
    let initial_scan_count = follower.get_scan_count("published");
    wait_for_fresh_lists(&nodes);
    wait_for_fresh_lists(&nodes);
    assert_eq!(follower.get_scan_count("published"), initial_scan_count);
}

#[test]
fn lists_stay_fresh_when_they_exceed_redis_maxmemory() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    db.execute("ALTER TABLE articles MODIFY title MEDIUMTEXT; UPDATE articles SET title = REPEAT('a', 300000)");
    redis.execute("CONFIG SET maxmemory 1900000");
    let settings = Settings::new(&db).with_redis(redis.port).with_scan_every_second();
    let nodes = [Node::start(&settings), Node::start(&settings)];
    nodes[0].wait_for_log("cannot publish");
    wait_for_fresh_lists(&nodes);
    assert!(redis.find_keys("*top_n*").is_empty());
}

#[test]
fn reload_disables_and_enables_redis() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let settings = Settings::new(&db).with_redis(redis.port);
    let node = Node::start(&settings);
    redis.process.send_signal("STOP");
    assert_eq!(node.reload_config(&settings.clone().set("redis.enabled", false)).status, 204);
    assert_eq!([&node.get_status()["role"], &node.get_status()["redis"]], ["solo", "off"]);
    assert_eq!(node.get("/ranking").status_and_cache_tier(), (200, "local"));
    redis.process.send_signal("CONT");
    assert_eq!(node.reload_config(&settings).status, 204);
    node.wait_for_status("role", "holder");
}

#[test]
fn queries_do_not_hang_on_blackholed_mysql_connections() {
    let (db, proxy) = (
        Database::create_mysql().with_articles(2),
        FaultProxy::start(MysqlServer::get_shared().port),
    );
    let node = Node::start(&Settings::new(&db).set("database.url", db.url_with_port(proxy.port)));
    proxy.blackhole_connections();
    node.wait_for_log("is back");
    db.hide_article(2);
    node.invalidate_articles(&[2]);
    node.wait_for_ids("", &["1"]);
    proxy.blackhole_connections();
    node.refresh_lists();
}

#[test]
fn scan_fetches_top_articles_from_a_replaced_sqlite_file() {
    let [db, replacement_db] =
        [2, 3].map(|article_count| Database::create_sqlite().with_articles(article_count));
    let node = Node::start(&Settings::new(&db));
    let get_file_path = |db: &Database| db.url().replace("sqlite://", "");
    std::fs::rename(get_file_path(&replacement_db), get_file_path(&db)).unwrap();
    node.refresh_lists();
    assert_eq!(node.get_ids(""), ["3", "2", "1"]);
}

#[test]
fn invalid_data_in_redis_is_never_served_and_is_overwritten() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let settings =
        Settings::new(&db).with_redis(redis.port).with_cards().set("ranking.local_ttl", "100ms");
    let nodes = [Node::start(&settings), Node::start(&settings)];
    let follower = &nodes[1 - wait_for_holder(&nodes)];
    redis.execute(&format!("HSET {} manifest rubbish", redis.wait_for_key("top_n")));
    wait_for("the follower to log the invalid data", || {
        follower.get_ids("") == ["2", "1"] && follower.process.read_log().contains("foreign data")
    });

    assert_eq!(follower.get("/articles/1").status, 200);
    let keys =
        ["top_n", "lease", "events", "filter", "card"].map(|prefix| redis.wait_for_key(prefix));
    for (likes, command) in [(5, "SET"), (6, "RPUSH")] {
        for key in &keys {
            redis.send_command::<()>(
                redis::cmd("EVAL")
                    .arg("redis.call('DEL', KEYS[1]) redis.call(ARGV[1], KEYS[1], 'rubbish')")
                    .arg(1)
                    .arg(key)
                    .arg(command),
            );
        }
        db.set_likes(1, likes);
        for node in &nodes {
            wait_for("the list to show the new like count", || {
                node.post("/invalidate", "{\"ids\": [1]}");
                node.get("/ranking").parse_items()[0]["likes"] == likes
            });
            wait_for("the card to show the new like count", || {
                node.get("/articles/1").json()["likes"] == likes
            });
        }
        wait_for("the lists to be rewritten to Redis", || {
            redis.query::<String>(&format!("TYPE {}", keys[0])) == "hash"
        });
        wait_for_holder(&nodes);
    }
}

#[test]
fn short_chaos_run_has_no_failed_request_or_version_regression() {
    chaos::run(2, std::time::Duration::from_secs(45)).assert_no_failures();
}
