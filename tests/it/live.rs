//! Incremental updates of the lists between scans, mostly triggered by `POST /invalidate`.

use fastrand::Rng;
use redis::streams::StreamRangeReply;

use crate::support::{
    ARTICLES_QUERY, Database, HOUR, MysqlServer, Node, RedisServer, Settings, set_query_delay,
    settings_with_query_delay, start_slow_scan, unix_time_millis, wait_for,
    wait_for_sleeping_query,
};

#[test]
fn invalidation_updates_only_affected_lists_on_every_node_without_a_scan() {
    let (db, redis) = (Database::create_mysql().with_articles(8), RedisServer::start());
    db.insert_articles(&[(9, 0, 1, "lonely")]);
    let settings = Settings::new(&db).with_redis(redis.port).with_cards().set("boards.hot.size", 2);
    let nodes = [Node::start(&settings), Node::start(&settings)];
    let odd_list_body = nodes[1].get("/ranking?category=odd").text();
    assert!(nodes.iter().all(|node| node.get("/articles/8").status == 200));

    db.execute("UPDATE articles SET status = 3 WHERE id IN (8, 9); UPDATE articles SET title = 'New' WHERE id = 6");
    db.set_likes(1, 2);
    db.insert_articles(&[(10, 99, 0, "fresh")]);
    nodes[1].invalidate_articles(&[1, 6, 8, 9, 10, 404]);
    for node in &nodes {
        node.wait_for_ids("", &["10", "7"]);
        assert_eq!(
            [
                node.get_ids("category=even"),
                node.get_ids("category=fresh"),
                node.get_ids("category=lonely")
            ],
            [vec!["6", "4"], vec!["10"], vec![]]
        );
        assert_eq!(node.get("/ranking?category=even").parse_items()[0]["title"], "New");
        assert_eq!(node.get("/ranking?category=odd").text(), odd_list_body);
        assert!(!node.get("/boards").text().contains("lonely"));
        wait_for("the card to return 404", || node.get("/articles/8").status == 404);
    }
    assert_eq!(nodes[0].get_scan_count("published") + nodes[1].get_scan_count("published"), 1.0);
    assert_eq!(
        redis.query::<u64>(&format!("HLEN {}", redis.wait_for_key("top_n"))),
        6,
        "expected hash fields for the manifest, the version and four lists"
    );
}

#[test]
fn recheck_reads_change_from_lagging_replica() {
    let (primary, replica) = (MysqlServer::start(&[]), MysqlServer::start(&[]));
    let (primary_db, replica_db) =
        (primary.create_database().with_articles(2), replica.create_database().with_articles(2));
    let binlog_status_query =
        if MysqlServer::is_mariadb() { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" };
    primary_db.execute("FLUSH BINARY LOGS");
    let (binlog_file, port) = (&primary_db.query_column(binlog_status_query)[0], primary.port);
    let configure_replication = format!(
        "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root', MASTER_LOG_FILE = '{binlog_file}', MASTER_LOG_POS = 4"
    );
    replica_db.execute(&if MysqlServer::is_mariadb() {
        configure_replication
    } else {
        configure_replication
            .replace("MASTER TO", "REPLICATION SOURCE TO")
            .replace("MASTER", "SOURCE")
    });

    let node =
        Node::start(&Settings::new(&replica_db).with_cards().set("live.recheck_after", "5s"));
    assert_eq!(node.get("/articles/2").status, 200);
    primary_db.hide_article(2);
    let initial_query_count = node.get_metric("mysql_queries_total");
    node.invalidate_articles(&[2]);
    wait_for("the card to be reloaded from the lagging replica", || {
        node.get("/articles/2").status_and_cache_tier() == (200, "database")
    });
    wait_for("the ranker's initial lookup of the invalidated id", || {
        node.get_metric("mysql_queries_total") >= initial_query_count + 2.0
    });
    replica_db.execute("START REPLICA");
    node.wait_for_ids("", &["1"]);
    wait_for("the card to return 404", || node.get("/articles/2").status_and_cache_tier().0 == 404);
    assert_eq!(node.get_scan_count("published"), 1.0);
}

#[test]
fn change_during_a_scan_is_applied_immediately_and_not_reverted() {
    let db = Database::create_mysql().with_articles(4);
    let node = Node::start(&settings_with_query_delay(&db).set("live.recheck_after", "1h"));
    start_slow_scan(&db, &node, 4);
    db.insert_articles(&[(5, 99, 0, "")]);
    db.hide_article(4);
    node.invalidate_articles(&[4, 5]);
    node.wait_for_ids("", &["5", "3"]);
    assert_eq!(node.get_scan_count("published"), 1.0);
    wait_for("the scan to be published", || node.get_scan_count("published") == 2.0);
    assert_eq!(node.get_ids(""), ["5", "3"]);
}

#[test]
fn top_article_hidden_during_a_scan_is_replaced_by_the_next_candidate() {
    let db = Database::create_mysql().with_articles(4);
    let node = Node::start(&settings_with_query_delay(&db));
    start_slow_scan(&db, &node, 1);
    db.hide_article(4);
    node.wait_for_ids("", &["3", "2"]);
}

#[test]
fn overflow_of_pending_invalidations_triggers_a_scan() {
    let db = Database::create_mysql().with_articles(4);
    let node =
        Node::start(&settings_with_query_delay(&db).with_cards().set("live.recheck_after", "1h"));
    assert_eq!(node.get("/articles/4").status, 200);
    // Block the ranker in one slow lookup, so that the later invalidations are queued.
    set_query_delay(&db, 3);
    node.invalidate_articles(&[1000]);
    wait_for_sleeping_query(&db);
    set_query_delay(&db, 0);
    db.hide_article(4);
    (2..13).for_each(|batch_number| {
        node.invalidate_articles(&(batch_number * 1000..).take(1000).collect::<Vec<_>>())
    });
    node.wait_for_ids("", &["3", "2"]);
    assert_eq!(node.get("/articles/4").status, 404);
}

#[test]
fn missing_or_malformed_stream_event_triggers_a_scan() {
    let (db, redis) = (Database::create_mysql().with_articles(3), RedisServer::start());
    let node = Node::start(&Settings::new(&db).with_redis(redis.port));
    let stream_key = redis.wait_for_key("events");
    db.hide_article(3);
    redis.execute(&format!("XADD {stream_key} * event rubbish"));
    node.wait_for_ids("", &["2", "1"]);
    db.hide_article(2);
    redis.execute(&format!("XADD {stream_key} * after 1-1 event {{\"changed\":[\"7\"]}}"));
    node.wait_for_ids("", &["1"]);
}

#[test]
fn stream_event_of_an_unknown_kind_is_ignored() {
    let (db, redis) = (Database::create_mysql().with_articles(3), RedisServer::start());
    let node = Node::start(&Settings::new(&db).with_redis(redis.port));
    let stream_key = redis.wait_for_key("events");
    // Only a scan would find this removal.
    db.hide_article(3);
    for event in [r#""compact""#, r#"{"counted":{"ids":["1"]}}"#] {
        let entries: StreamRangeReply = redis.query(&format!("XREVRANGE {stream_key} + - COUNT 1"));
        redis.execute(&format!("XADD {stream_key} * after {} event {event}", entries.ids[0].id));
    }
    db.hide_article(1);
    node.invalidate_articles(&[1]);
    wait_for("the later event to be applied", || !node.get_ids("").contains(&"1".to_owned()));
    assert_eq!(node.get_ids(""), ["3", "2"]);
    assert_eq!(node.get_scan_count("published"), 1.0);
    assert!(!node.process.read_log().contains("a scan follows"));
}

#[test]
fn lists_equal_a_full_sql_ranking_after_random_changes() {
    let (db, redis) = (Database::create_mysql().with_articles(40), RedisServer::start());
    let settings =
        (Settings::new(&db).with_redis(redis.port).with_binlog().set("boards.hot.size", 5))
            .set("boards.hot.score", "likes / (age_hours * 3600 + 2)^0.5")
            .set("boards.hot.where", "likes % 7 <> 0")
            .set("boards.hot.window", "30h");
    let nodes = [Node::start(&settings), Node::start(&settings)];
    let (mut rng, mut last_id) = (Rng::with_seed(4), 40);
    for _ in 0..25 {
        for _ in 0..rng.usize(1..6) {
            let (id, category) =
                (rng.i64(1..=last_id), rng.choice(["odd", "even", "rare", ""]).unwrap());
            let update_article = |assignments: String| {
                db.execute(&format!("UPDATE articles SET {assignments} WHERE id = {id}"))
            };
            match rng.u8(..7) {
                0 => {
                    last_id += 1;
                    db.insert_articles(&[(
                        last_id,
                        rng.i64(0..9),
                        rng.choice([-5, 0, 0, 2, 40]).unwrap(),
                        category,
                    )]);
                }
                1 | 2 => db.set_likes(id, rng.i64(0..200)),
                3 => update_article(format!(
                    "title = 'Edit {}', published_at = {}",
                    rng.u32(..),
                    unix_time_millis() - rng.i64(0..HOUR)
                )),
                4 => update_article(format!("category = '{category}'")),
                5 => update_article("status = 5 - status".into()),
                _ => db.execute(&format!("DELETE FROM articles WHERE id = {id}")),
            }
        }
        for (node, category) in
            nodes.iter().flat_map(|node| ["", "odd", "even", "rare"].map(|name| (node, name)))
        {
            wait_for(
                &format!("category {category:?} to equal the ranking computed in SQL"),
                || {
                    let response = node.get(&format!("/ranking?category={category}"));
                    let age = format!("({} - published_at)", response.parse_generated_at());
                    let expected = db.query_column(&format!(
                    "SELECT CONCAT_WS(' ', id, likes, title) FROM ({ARTICLES_QUERY}) q
                     WHERE '{category}' IN ('', category) AND likes % 7 <> 0 AND {age} BETWEEN 0 AND 30 * {HOUR}
                     ORDER BY likes / POW({age} / 1e3 + 2, 0.5) DESC, published_at DESC, id DESC LIMIT 5"
                ));
                    let as_string = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
                    response
                        .parse_items()
                        .iter()
                        .map(|item| {
                            format!(
                                "{} {} {}",
                                as_string(&item["id"]),
                                item["likes"],
                                as_string(&item["title"])
                            )
                        })
                        .eq(expected)
                },
            );
        }
    }
    assert_eq!(nodes[0].get_scan_count("published") + nodes[1].get_scan_count("published"), 1.0);
}

#[test]
fn takedown_is_applied_before_the_first_scan_of_a_term_finishes() {
    let (db, redis) = (Database::create_mysql().with_articles(4), RedisServer::start());
    let settings = settings_with_query_delay(&db);
    let node = Node::start(&settings);
    set_query_delay(&db, 4);
    // Adding Redis makes the solo node the holder, which starts a new term.
    assert_eq!(node.reload_config(&settings.with_redis(redis.port)).status, 204);
    wait_for_sleeping_query(&db);
    db.hide_article(4);
    node.invalidate_articles(&[4]);
    node.wait_for_ids("", &["3"]);
    let shortened_list = node.get("/ranking").json();
    assert_eq!([&shortened_list["total"], &shortened_list["items"][0]["rank"]], [1, 1]);
    node.wait_for_ids("", &["3", "2"]);
}

#[test]
fn server_autocommit_and_select_limit_defaults_do_not_affect_queries() {
    let mysql = MysqlServer::start(&[]);
    let db = mysql.create_database().with_articles(3);
    db.execute("SET GLOBAL autocommit = 0; SET GLOBAL sql_select_limit = 1");
    let node = Node::start(&Settings::new(&db));
    assert_eq!(node.get_ids(""), ["3", "2", "1"]);
    db.hide_article(3);
    node.invalidate_articles(&[3]);
    node.wait_for_ids("", &["2", "1"]);
}
