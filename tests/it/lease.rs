//! Leader election through the lease in Redis. The lease holder scans the database and publishes
//! lists, the followers read them, and a node that has lost the lease cannot publish.

use std::path::Path;
use std::time::{Duration, Instant};

use hotlist::config::Config;
use hotlist::redis_store::RedisStore;
use hotlist::render::Snapshot;

use crate::support::{
    Database, FaultProxy, MysqlServer, Node, RedisServer, Settings, set_query_delay,
    settings_with_query_delay, start_slow_scan, unix_time_millis, wait_for, wait_for_fresh_lists,
    wait_for_holder,
};

#[test]
fn only_the_lease_holder_scans_the_database() {
    let (mysql, redis) = (MysqlServer::start(&["--general-log"]), RedisServer::start());
    let db = mysql.create_database().with_articles(4);
    let nodes = [(); 3].map(|()| Node::start(&Settings::new(&db).with_redis(redis.port)));
    let follower = &nodes[(wait_for_holder(&nodes) + 1) % 3];
    follower.refresh_lists();
    wait_for("all nodes to serve the same version", || {
        nodes.iter().all(|node| node.get("/ranking").text() == follower.get("/ranking").text())
    });
    assert_eq!(db.count_statements("a.status = 2") - db.count_statements("`id` IN"), 2);
    assert!(redis.query::<i64>(&format!("TTL {}", redis.wait_for_key("top_n"))) > 86_000);
}

#[test]
fn another_node_acquires_the_lease_after_shutdown_and_after_crash() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let settings = Settings::new(&db).with_redis(redis.port).with_scan_every_second();
    let mut nodes = Vec::from([(); 3].map(|()| Node::start(&settings)));
    let get_lease_command = format!("GET {}", redis.wait_for_key("lease"));
    let token: Option<String> = redis.query(&get_lease_command);
    nodes.remove(wait_for_holder(&nodes)).stop();
    assert_ne!(redis.query::<Option<String>>(&get_lease_command), token);
    nodes.remove(wait_for_holder(&nodes)).process.kill();
    wait_for_holder(&nodes);
    wait_for_fresh_lists(&nodes);
}

#[test]
fn holder_that_cannot_reach_mysql_releases_the_lease() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    db.execute("CREATE USER locked_out; GRANT SELECT ON *.* TO locked_out");
    let settings = Settings::new(&db).with_redis(redis.port).with_scan_every_second();
    let separate_account_url =
        format!("mysql://locked_out@127.0.0.1:{}/{}", MysqlServer::get_shared().port, db.name());
    let nodes = [
        Node::start(&settings.clone().set("database.url", separate_account_url)),
        Node::start(&settings),
    ];
    assert_eq!(wait_for_holder(&nodes), 0);
    db.execute("DROP USER locked_out");
    nodes[1].wait_for_status("role", "holder");
    wait_for_fresh_lists(&nodes);
}

#[test]
fn holder_paused_past_lease_expiry_does_not_publish() {
    let (db, redis) = (Database::create_mysql().with_articles(3), RedisServer::start());
    let proxy = FaultProxy::start(redis.port);
    let paused_node = Node::start(&settings_with_query_delay(&db).with_redis(proxy.port));
    let other_node = Node::start(&settings_with_query_delay(&db).with_redis(redis.port));
    start_slow_scan(&db, &paused_node, 1);
    paused_node.process.send_signal("STOP");
    // The paused scan has read the old like counts. They leave article 1 off the list, so that
    // scan will not fetch its row again.
    set_query_delay(&db, 0);
    db.set_likes(1, 99);
    other_node.wait_for_ids("", &["1", "3"]);
    let (version, get_version_command) =
        (other_node.get_version(""), format!("HGET {} version", redis.wait_for_key("top_n")));
    wait_for("the new holder to publish its lists", || {
        redis.query::<u64>(&get_version_command) == version
    });

    // With responses from Redis delayed, the node resumes without learning that it lost the lease.
    proxy.delay_responses();
    paused_node.process.send_signal("CONT");
    wait_for("the paused node to finish its scan or step down", || {
        paused_node.get_scan_count("discarded") + paused_node.get_scan_count("published") > 1.0
            || paused_node.get_status()["role"] != "holder"
    });
    assert_eq!(paused_node.get_scan_count("published"), 1.0);
    proxy.restore();
    paused_node.wait_for_ids("", &["1", "3"]);
    assert_eq!(redis.query::<u64>(&get_version_command), version);
}

#[test]
fn expired_lease_cannot_renew_publish_or_release() {
    let redis = RedisServer::start();
    let settings = Settings::new(&Database::connect_lazy(1, "site")).with_redis(redis.port);
    let config = Config::parse(&settings.to_string(), Path::new("/"), &[]).unwrap();
    let store = RedisStore::new(config.redis.as_ref().unwrap(), &config, &Default::default());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let [expired_lease, current_lease] =
            [(); 2].map(|()| store.new_lease_lock(Duration::from_secs(60)));
        assert!(
            store.acquire_lock(&expired_lease).await.unwrap()
                && !store.acquire_lock(&current_lease).await.unwrap()
        );
        redis.execute(&format!("DEL {}", redis.wait_for_key("lease")));
        assert!(
            !store.renew_lock(&expired_lease).await.unwrap()
                && store.acquire_lock(&current_lease).await.unwrap()
        );

        assert!(
            store.write_snapshot(&current_lease, &Snapshot::new(1, 10, 0), None).await.unwrap()
        );
        assert!(
            !store.write_snapshot(&expired_lease, &Snapshot::new(1, 20, 0), None).await.unwrap()
        );
        assert!(
            !store.release_lock(&expired_lease).await.unwrap()
                && store.renew_lock(&current_lease).await.unwrap()
        );
        assert_eq!(store.read_snapshot(1, None).await.unwrap().unwrap().version, 10);
    });
}

#[test]
fn one_failed_renewal_loses_neither_the_lease_nor_an_event() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let nodes = [(); 2].map(|()| Node::start(&Settings::new(&db).with_redis(redis.port)));
    let get_lease_command = format!("GET {}", redis.wait_for_key("lease"));
    let (token, initial_renewal_count): (String, _) =
        (redis.query(&get_lease_command), redis.get_call_count("pexpire"));
    redis.execute("CLIENT KILL TYPE normal");
    wait_for("lease renewals to resume", || {
        redis.get_call_count("pexpire") > initial_renewal_count + 8
    });
    db.hide_article(2);
    nodes[1].invalidate_articles(&[2]);
    nodes.iter().for_each(|node| node.wait_for_ids("", &["1"]));
    assert_eq!(redis.query::<String>(&get_lease_command), token);
}

#[test]
fn lists_deleted_from_redis_are_republished_without_a_scan() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let node = Node::start(&Settings::new(&db).with_redis(redis.port));
    redis.execute(&format!("DEL {}", redis.wait_for_key("top_n")));
    redis.wait_for_key("top_n");
    assert_eq!(node.get_scan_count("published"), 1.0);
}

#[test]
fn redis_restored_from_an_older_backup_does_not_lower_the_served_version() {
    let (db, mut redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let proxy = FaultProxy::start(MysqlServer::get_shared().port);
    let settings =
        Settings::new(&db).set("database.url", db.url_with_port(proxy.port)).with_redis(redis.port);
    let node = Node::start(&settings.set("ranking.local_ttl", "100ms"));
    redis.wait_for_key("events");
    redis.execute("SAVE");
    node.refresh_lists();
    let version = node.get_version("");
    proxy.disconnect();
    redis.restart();
    wait_for("the node to read the older lists from Redis several times", || {
        assert_eq!(node.get_version(""), version);
        redis.get_call_count("hmget") > 5
    });
    assert_eq!(node.get("/ranking").status_and_cache_tier(), (200, "stale"));
}

#[test]
fn versions_recover_after_a_future_database_clock_is_corrected() {
    let (mysql, redis) = (MysqlServer::start(&[]), RedisServer::start());
    let db = mysql.create_database().with_articles(2);
    db.execute("SET GLOBAL init_connect = 'SET timestamp = UNIX_TIMESTAMP() + 3600'");
    let nodes = [(); 2].map(|()| Node::start(&Settings::new(&db).with_redis(redis.port)));
    assert!(nodes[1].get("/ranking").parse_generated_at() > unix_time_millis() + 3_000_000);
    db.execute("SET GLOBAL init_connect = ''");
    for connection_id in
        db.query_column("SELECT id FROM information_schema.processlist WHERE user = 'hotlist'")
    {
        let _ = db.try_execute(&format!("KILL {connection_id}"));
    }
    assert_eq!(nodes[0].post("/refresh", "").status, 202);
    wait_for("versions to match the corrected clock", || {
        nodes.iter().all(|node| node.get_version("") <= unix_time_millis() as u64)
    });
}

#[test]
fn requests_for_a_nonexistent_min_version_are_coalesced_into_few_redis_reads() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let node = Node::start(&Settings::new(&db).with_redis(redis.port));
    let (initial_read_count, started_at) = (redis.get_call_count("hmget"), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| {
                (0..15).for_each(|_| {
                    assert_eq!(
                        node.get("/ranking?min_version=99999999999999").status_and_cache_tier(),
                        (200, "stale")
                    )
                })
            });
        }
    });
    let read_count = redis.get_call_count("hmget") - initial_read_count;
    assert!(
        read_count > 0 && read_count as f64 <= 2.0 + 20.0 * started_at.elapsed().as_secs_f64(),
        "unexpected number of HMGET calls: {read_count}"
    );
}

#[test]
fn takedown_reaches_nodes_with_different_configs_on_one_redis() {
    let (db, redis) = (Database::create_mysql().with_articles(3), RedisServer::start());
    let settings = Settings::new(&db).with_redis(redis.port);
    let (descending_node, ascending_node) =
        (Node::start(&settings), Node::start(&settings.set("boards.hot.score", "-likes")));
    db.hide_article(2);
    descending_node.invalidate_articles(&[2]);
    descending_node.wait_for_ids("", &["3", "1"]);
    ascending_node.wait_for_ids("", &["1", "3"]);
}
