//! Live updates from the MySQL binlog, with no call to `POST /invalidate`.

use crate::support::{
    Database, FaultProxy, MysqlServer, Node, PASSWORD, RedisServer, Settings, assert_contains_all,
    run_cli, wait_for, wait_for_holder,
};

/// Hides the top article, and asserts that every node removes it from its list and its card cache
/// through an incremental update, without a scan.
#[track_caller]
fn assert_binlog_applies_takedown(db: &Database, nodes: &[Node]) {
    let count_scans = || nodes.iter().map(|node| node.get_scan_count("published")).sum::<f64>();
    // Retry with the next article if a scan ran, because an earlier fault may have scheduled one.
    wait_for("a takedown to be applied without a scan", || {
        wait_for("a node to follow the binlog", || {
            nodes.iter().any(|node| node.get_status()["binlog"] == "following")
        });
        let (previous_scan_count, top_id) = (count_scans(), nodes[0].get_ids("").remove(0));
        db.hide_article(&top_id);
        for node in nodes {
            wait_for("the hidden article to leave the list and the card cache", || {
                !node.get_ids("").contains(&top_id)
                    && node.get(&format!("/articles/{top_id}")).status == 404
            });
        }
        count_scans() == previous_scan_count
    });
}

#[test]
fn binlog_reader_survives_rotation_schema_change_restart_and_failover() {
    let (mut mysql, redis) = (MysqlServer::start(&[]), RedisServer::start());
    let (db, proxy) = (mysql.create_database().with_articles(60), FaultProxy::start(mysql.port));
    let settings = Settings::new(&db).set("database.url", db.url_with_port(proxy.port));
    let settings = settings.with_redis(redis.port).with_binlog().with_cards();
    let mut nodes = Vec::from([(); 2].map(|()| Node::start(&settings)));
    assert_eq!(nodes[1].get_status()["binlog"], "standby");
    assert_binlog_applies_takedown(&db, &nodes);
    assert!(nodes[0].get_metric("binlog_lag_seconds") < 30.0);

    let enable_compression = if MysqlServer::is_mariadb() {
        "DO 1"
    } else {
        "SET SESSION binlog_transaction_compression = ON"
    };
    for statement in [
        "FLUSH BINARY LOGS",
        "ALTER TABLE articles ADD extra INT FIRST",
        "SET SESSION binlog_row_image = MINIMAL",
        enable_compression,
    ] {
        db.execute(statement);
        assert_binlog_applies_takedown(&db, &nodes);
    }

    // A change made while the connection is down is picked up by the scan after the reconnect.
    proxy.stall();
    nodes[0].wait_for_status("mysql", "down");
    db.set_likes(1, 999);
    proxy.disconnect();
    proxy.restore();
    wait_for("every node to apply the change made during the outage", || {
        nodes.iter().all(|node| node.get_ids("")[0] == "1")
    });

    mysql.restart();
    assert_binlog_applies_takedown(&db, &nodes);
    nodes.remove(wait_for_holder(&nodes)).stop();
    assert_binlog_applies_takedown(&db, &nodes);
}

#[test]
fn stalled_binlog_connection_is_detected_by_heartbeat_timeout() {
    let (db, proxy) = (
        Database::create_mysql().with_articles(20),
        FaultProxy::start(MysqlServer::get_shared().port),
    );
    let nodes = [Node::start(
        &Settings::new(&db)
            .set("database.url", db.url_with_port(proxy.port))
            .with_binlog()
            .with_cards(),
    )];
    proxy.stall();
    nodes[0].wait_for_log("no heartbeat");
    assert_eq!(nodes[0].get_metric("up{part=\"binlog\"}"), 0.0);
    proxy.restore();
    assert_binlog_applies_takedown(&db, &nodes);
}

#[test]
fn event_without_row_ids_triggers_scan_and_invalidates_all_cards() {
    let db = Database::create_mysql().with_articles(3);
    let node = Node::start(&Settings::new(&db).with_binlog().with_cards());
    for (statement, removed_id, remaining_ids) in [
        (
            "SET SESSION binlog_format = STATEMENT; UPDATE articles SET status = 3 WHERE id = 3",
            3,
            &["2", "1"][..],
        ),
        ("TRUNCATE articles", 2, &[]),
    ] {
        assert_eq!(node.get(&format!("/articles/{removed_id}")).status, 200);
        db.execute(statement);
        node.wait_for_ids("", remaining_ids);
        assert_eq!(node.get(&format!("/articles/{removed_id}")).status, 404);
    }
}

#[test]
fn bulk_update_triggers_one_scan() {
    let mysql = MysqlServer::start(&[]);
    let db = mysql.create_database().with_seed_data(30_000);
    let node = Node::start(
        &Settings::new(&db)
            .with_binlog()
            .set("boards.hot.size", 3)
            .set("live.recheck_after", "100ms"),
    );
    let initial_query_count = node.get_metric("mysql_queries_total");
    db.execute("UPDATE interactives SET like_cnt = biz_id");
    node.wait_for_ids("", &["30000", "29999", "29998"]);
    db.hide_article(30_000);
    node.wait_for_ids("", &["29999", "29998", "29997"]);
    assert_eq!(node.get_scan_count("published"), 2.0);
    assert!(node.get_metric("mysql_queries_total") - initial_query_count < 15.0);
}

#[test]
fn ids_of_every_column_type_are_decoded_from_row_events() {
    for (column_type, id) in [
        ("BIGINT UNSIGNED", "18446744073709551615"),
        ("MEDIUMINT UNSIGNED", "16777215"),
        ("MEDIUMINT", "-5"),
        ("DECIMAL(30)", "123456789012345678901234567890"),
        ("CHAR(24)", "中文 id"),
    ] {
        let db = Database::create_mysql();
        db.execute(&format!("CREATE TABLE Posts (at DATETIME(3), body JSON, price DECIMAL(9, 2), Post_Id {column_type})"));
        let query =
            "SELECT post_id AS id, '' AS title, 1700000000 AS published_at, 1 AS likes FROM Posts";
        let node =
            Node::start(&Settings::new(&db).with_query(query).set("live.binlog.posts", "post_id"));
        db.execute(&format!("INSERT INTO Posts VALUES (NOW(), '{{\"a\": 1}}', 1.5, '{id}'), (0 + NOW(), NULL, NULL, NULL)"));
        node.wait_for_ids("", &[id]);
        db.execute("UPDATE Posts SET post_id = '7' WHERE post_id IS NOT NULL");
        node.wait_for_ids("", &["7"]);
        assert_eq!(node.get_scan_count("published"), 1.0, "{column_type}");
    }
}

#[test]
fn check_reports_missing_binlog_privileges_and_settings() {
    let mysql = MysqlServer::start(&[]);
    let db = mysql.create_database().with_articles(1);
    let run_check =
        |settings: Settings| run_cli(&["check"], &settings.with_binlog()).assert_success();
    assert_contains_all(&run_check(Settings::new(&db)), &["0 warnings"]);
    assert_contains_all(
        &run_check(Settings::new(&db).set("live.binlog.likes", "post")),
        &["live.binlog", "no table `likes`"],
    );

    db.execute(&format!(
        "CREATE USER reader IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON *.* TO reader"
    ));
    let reader_settings =
        Settings::new(&db).set("database.url", db.url().replace("hotlist:", "reader:"));
    let grant_statement = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'reader'@'%';";
    assert_contains_all(&run_check(reader_settings.clone()), &[grant_statement]);
    db.execute("GRANT REPLICATION CLIENT ON *.* TO reader");
    assert_contains_all(&run_check(reader_settings.clone()), &[grant_statement]);
    let node = Node::start(&reader_settings.clone().with_binlog());
    assert_eq!(
        (node.get_ids(""), &node.get_status()["binlog"]),
        (vec!["1".into()], &"down".into())
    );
    db.execute(grant_statement);
    node.wait_for_status("binlog", "following");

    db.execute("SET GLOBAL binlog_row_image = MINIMAL");
    assert_contains_all(
        &run_check(
            reader_settings
                .clone()
                .set("live.binlog.articles", "id")
                .set("live.binlog.\"mysql.db\"", "Select_priv"),
        ),
        &["binlog_row_image = 'FULL'"],
    );
    db.execute("SET GLOBAL binlog_format = MIXED");
    assert_contains_all(&run_check(reader_settings.clone()), &["binlog_format = ROW"]);
    if MysqlServer::is_mariadb() {
        db.execute("SET GLOBAL log_bin_compress = ON");
        assert_contains_all(&run_check(reader_settings), &["log_bin_compress = OFF"]);
    }
}
