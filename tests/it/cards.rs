//! `GET /articles/{id}`, which returns one article as a "card", and the caching, request
//! coalescing, Bloom filter and circuit breaker that protect the database behind it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use crate::support::{
    ARTICLES_QUERY, Database, FaultProxy, MysqlServer, Node, RedisServer, Settings,
    unix_time_millis, wait_for, wait_for_sleeping_query,
};

/// Requests the card of article `id` and returns its `likes` field.
fn get_card_likes(node: &Node, id: i64) -> i64 {
    node.get(&format!("/articles/{id}")).json()["likes"].as_i64().unwrap()
}

/// Starts `N` nodes, and waits until each has loaded the Bloom filter and the column metadata.
///
/// An unknown id that the filter rejects is not cached, so two consecutive requests for it that
/// both reach the database show that the filter is loaded.
fn start_nodes_with_bloom_filter<const N: usize>(
    settings: &Settings,
    redis: &RedisServer,
) -> [Node; N] {
    let nodes = [(); N].map(|()| Node::start(settings));
    redis.wait_for_key("filter");
    for node in &nodes {
        let mut unknown_ids = 1_000_000..;
        wait_for("the node to load the Bloom filter", || {
            let path = format!("/articles/{}", unknown_ids.next().unwrap());
            [(); 2].map(|()| node.get(&path).header("x-cache") == "database") == [true; 2]
        });
    }
    nodes
}

/// Sends a GET request for each `(port, path)` on its own connection, and returns the status codes.
/// All requests are written before any response is read.
fn send_concurrent_requests(requests: impl Iterator<Item = (u16, String)>) -> Vec<u16> {
    rlimit::increase_nofile_limit(8192).unwrap();
    let connections: Vec<_> = requests
        .map(|(port, path)| (TcpStream::connect(("127.0.0.1", port)).unwrap(), path))
        .collect();
    for (stream, path) in &connections {
        (&*stream).write_all(format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n").as_bytes()).unwrap();
    }
    let read_status_code = |(mut stream, _): (TcpStream, String)| {
        let mut status_line = [0; 12];
        stream.read_exact(&mut status_line).unwrap();
        str::from_utf8(&status_line[9..]).unwrap().parse().unwrap()
    };
    connections.into_iter().map(read_status_code).collect()
}

/// Returns settings in which reading the title of article 1 takes `delay_seconds`. The list size is
/// 1, so that article is on no list and only the load of its card is delayed.
fn settings_with_slow_card(db: &Database, delay_seconds: f64) -> Settings {
    let title_column =
        format!("IF(SLEEP((a.id = 1) * {delay_seconds}) = 0, a.title, '') AS title,");
    let settings =
        Settings::new(db).set("articles.query", ARTICLES_QUERY.replace("a.title,", &title_column));
    settings.set("boards.hot.size", 1).with_cards()
}

#[test]
fn card_is_served_from_each_cache_tier_and_equals_the_list_item() {
    let (db, redis) = (Database::create_mysql().with_articles(3), RedisServer::start());
    db.insert_articles(&[(4, 0, 999, "")]);
    let [first_node, second_node] = start_nodes_with_bloom_filter(
        &Settings::new(&db).with_redis(redis.port).with_cards().set("boards.hot.window", "1d"),
        &redis,
    );
    let stream_length_command = format!("XLEN {}", redis.wait_for_key("events"));
    let initial_event_count: u64 = redis.query(&stream_length_command);

    let card = first_node.get("/articles/3");
    assert_eq!(card.status_and_cache_tier(), (200, "database"));
    wait_for("the card to be stored in Redis", || !redis.find_keys("*card*:3}").is_empty());
    assert_eq!(
        [
            first_node.get("/articles/3").status_and_cache_tier(),
            second_node.get("/articles/3").status_and_cache_tier()
        ],
        [(200, "local"), (200, "redis")]
    );
    let mut item = first_node.get("/ranking").parse_items().remove(0);
    item.as_object_mut().unwrap().remove("rank");
    assert_eq!(card.json(), item);
    assert_eq!(
        second_node
            .public
            .get("/articles/3", &[("if-none-match", card.header("etag"))])
            .status_and_cache_tier(),
        (304, "local")
    );
    assert_eq!(card.header("cache-control"), first_node.get("/ranking").header("cache-control"));
    assert_eq!(first_node.get("/articles/4").status, 200, "windows do not apply to cards");
    assert_eq!(redis.query::<u64>(&stream_length_command), initial_event_count);
}

#[test]
fn concurrent_requests_on_three_nodes_are_coalesced_into_one_query() {
    let (mysql, redis) = (MysqlServer::start(&["--general-log"]), RedisServer::start());
    let db = mysql.create_database().with_articles(5);
    let nodes: [Node; 3] = start_nodes_with_bloom_filter(
        &settings_with_slow_card(&db, 0.3).with_redis(redis.port),
        &redis,
    );
    let statuses = send_concurrent_requests(
        (0..1000).map(|index| (nodes[index % 3].public.port, "/articles/1".to_owned())),
    );
    assert_eq!(statuses, [200; 1000]);
    assert_eq!(db.count_statements("`id` IN (1)"), 1);
}

#[test]
fn expired_card_is_served_stale_while_it_reloads() {
    let db = Database::create_mysql().with_articles(2);
    let node = Node::start(&Settings::new(&db).set("cards.ttl", "3s"));
    assert_eq!(get_card_likes(&node, 1), 1);
    db.set_likes(1, 7);
    let mut tiers = Vec::new();
    wait_for("the reloaded card", || {
        let response = node.get("/articles/1");
        tiers.push(response.header("x-cache").to_owned());
        response.json()["likes"] == 7
    });
    tiers.dedup();
    assert_eq!(tiers, ["local", "stale", "local"]);
}

#[test]
fn card_ttl_is_jittered_and_measured_from_the_start_of_the_load() {
    let (db, redis) = (Database::create_mysql().with_articles(30), RedisServer::start());
    let [node] = start_nodes_with_bloom_filter(
        &settings_with_slow_card(&db, 0.5).with_redis(redis.port),
        &redis,
    );
    let measure_age_and_ttl = |id| {
        get_card_likes(&node, id);
        let responded_at = unix_time_millis();
        wait_for("the card to be stored in Redis", || {
            !redis.find_keys(&format!("*card*:{id}}}")).is_empty()
        });
        let record: Vec<u8> =
            redis.query(&format!("GET {}", redis.find_keys(&format!("*card*:{id}}}"))[0]));
        // The stored record has two big-endian millisecond timestamps at these byte offsets.
        let [loaded_at, fresh_until] = [16, 24]
            .map(|offset| i64::from_be_bytes(record[offset..offset + 8].try_into().unwrap()));
        (responded_at - loaded_at, fresh_until - loaded_at)
    };
    let (ages, mut ttls): (Vec<_>, Vec<_>) = (1..=30).map(measure_age_and_ttl).unzip();
    assert!(ages[0] >= 500);
    ttls.sort_unstable();
    assert!(ttls[0] >= 48_000 && ttls[0] + 3000 < ttls[29] && ttls[29] <= 60_000, "{ttls:?}");
}

#[test]
fn unknown_ids_are_batched_and_not_stored_in_redis_but_new_article_is_found() {
    let (mysql, redis) = (MysqlServer::start(&["--general-log"]), RedisServer::start());
    let db = mysql.create_database().with_articles(50);
    let [node] = start_nodes_with_bloom_filter(
        &Settings::new(&db).with_redis(redis.port).with_cards(),
        &redis,
    );
    let (initial_lookup_count, initial_key_count, started_at) =
        (db.count_statements("`id` IN"), redis.find_keys("*card*").len(), Instant::now());
    let statuses = send_concurrent_requests((0..600).map(|index| {
        (
            node.public.port,
            format!("/articles/{}", if index % 12 == 0 { index / 12 + 1 } else { 5000 + index }),
        )
    }));
    assert!(
        statuses
            .iter()
            .enumerate()
            .all(|(index, status)| *status == if index % 12 == 0 { 200 } else { 404 }),
        "{statuses:?}"
    );
    assert!(
        (db.count_statements("`id` IN") - initial_lookup_count) as f64
            <= 1.0 + 50.0 * started_at.elapsed().as_secs_f64()
    );
    assert!(redis.find_keys("*card*").len() <= initial_key_count + 55);

    assert_eq!(node.get("/articles/51").status, 404);
    db.insert_articles(&[(51, 1, 0, "")]);
    assert_eq!(node.get("/articles/51").status, 200);

    let initial_lookup_count = db.count_statements("`id` IN");
    for id in ["42abc", "042", "%F0%9F%98%80", "%27", "4.0", "%2042", "99999999999999999999", "%00"]
    {
        node.get(&format!("/articles/{id}")).assert_error(404, "no such article");
    }
    node.get(&format!("/articles/{}", "1".repeat(300))).assert_error(400, "255 bytes");
    node.get("/articles/%FF").assert_error(400, "UTF-8");
    assert_eq!(
        (db.count_statements("`id` IN"), node.get_metric("breaker_open")),
        (initial_lookup_count, 0.0)
    );
}

#[test]
fn missing_id_that_passes_the_bloom_filter_is_cached_as_404_until_expiry() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let [node] = start_nodes_with_bloom_filter(
        &Settings::new(&db).with_redis(redis.port).with_cards(),
        &redis,
    );
    db.hide_article(1);
    assert_eq!(
        [
            node.get("/articles/1").status_and_cache_tier(),
            node.get("/articles/1").status_and_cache_tier()
        ],
        [(404, "database"), (404, "local")]
    );
    db.execute("UPDATE articles SET status = 2");
    wait_for("the cached 404 to expire", || node.get("/articles/1").status == 200);
}

#[test]
fn sequential_scan_does_not_evict_a_frequently_read_card() {
    let db = Database::create_sqlite().with_seed_data(4000);
    let node = Node::start(&Settings::new(&db).set("cards.ttl", "1h").set("cards.memory", "1MB"));
    (0..50).for_each(|_| drop(node.get("/articles/1")));
    for first_id in (2..4000).step_by(250) {
        send_concurrent_requests(
            (first_id..first_id + 250).map(|id| (node.public.port, format!("/articles/{id}"))),
        );
    }
    assert_eq!(node.get("/articles/1").status_and_cache_tier(), (200, "local"));
    assert!((500_000.0..=1_000_000.0).contains(&node.get_metric("card_cache_bytes")));
    assert_eq!(node.get_status()["hot_keys"][0]["id"], "1");
}

#[test]
fn mysql_outage_serves_stale_card_or_503_but_never_an_invalidated_card() {
    let (db, proxy) = (
        Database::create_mysql().with_articles(3),
        FaultProxy::start(MysqlServer::get_shared().port),
    );
    let node = Node::start(
        &Settings::new(&db)
            .set("database.url", db.url_with_port(proxy.port))
            .set("cards.ttl", "50ms"),
    );
    for inject_fault in [FaultProxy::disconnect as fn(&FaultProxy), FaultProxy::stall] {
        wait_for("cards 1 and 2 to load", || {
            [1, 2].map(|id| node.get(&format!("/articles/{id}")).status) == [200; 2]
        });
        inject_fault(&proxy);
        node.invalidate_articles(&[2]);
        wait_for("the circuit breaker to open", || {
            node.get("/articles/3").status == 503 && node.get_metric("breaker_open") == 1.0
        });
        assert_eq!(node.get("/articles/1").status_and_cache_tier(), (200, "stale"));
        node.get("/articles/2").assert_error(503, "database");
        node.get("/articles/999").assert_error(503, "database");
        proxy.restore();
    }
}

#[test]
fn query_error_does_not_open_the_circuit_breaker() {
    let db = Database::create_mysql().with_articles(9);
    let node = Node::start(&Settings::new(&db).with_cards());
    db.execute("DROP TABLE interactives");
    (1..9).for_each(|id| assert_eq!(node.get(&format!("/articles/{id}")).status, 503));
    assert_eq!(node.get_metric("breaker_open"), 0.0);
}

#[test]
fn load_in_flight_during_invalidation_does_not_restore_a_hidden_article() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let [loading_node, other_node] = start_nodes_with_bloom_filter(
        &settings_with_slow_card(&db, 0.8).with_redis(redis.port).set("live.recheck_after", "1h"),
        &redis,
    );
    std::thread::scope(|scope| {
        let slow_request = scope.spawn(|| loading_node.get("/articles/1").status);
        wait_for_sleeping_query(&db);
        db.hide_article(1);
        other_node.invalidate_articles(&[1]);
        assert_eq!(slow_request.join().unwrap(), 404);
    });
    assert_eq!(
        [loading_node.get("/articles/1").status, other_node.get("/articles/1").status],
        [404; 2]
    );
}

#[test]
fn invalidated_card_is_not_reloaded_from_an_outdated_redis_entry() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let proxy = FaultProxy::start(redis.port);
    let [node] = start_nodes_with_bloom_filter(
        &Settings::new(&db).with_redis(proxy.port).with_cards().set("live.recheck_after", "1h"),
        &redis,
    );
    assert_eq!(get_card_likes(&node, 2), 2);
    wait_for("the card to be stored in Redis", || !redis.find_keys("*card*:2}").is_empty());
    proxy.disconnect();
    db.hide_article(2);
    node.post("/invalidate", "{\"ids\": [2]}").assert_error(503, "try again");
    node.wait_for_ids("", &["1"]);
    proxy.restore();
    node.wait_for_status("role", "holder");
    assert_eq!((redis.find_keys("*card*:2}").len(), node.get("/articles/2").status), (1, 404));
}

#[test]
fn hung_redis_connection_is_replaced() {
    let (db, redis) = (Database::create_mysql().with_articles(900), RedisServer::start());
    let proxy = FaultProxy::start(redis.port);
    let [node] = start_nodes_with_bloom_filter(
        &Settings::new(&db).with_redis(proxy.port).with_cards(),
        &redis,
    );
    get_card_likes(&node, 1);
    wait_for("the card to be stored in Redis", || !redis.find_keys("*card*:1}").is_empty());
    proxy.blackhole_connections();
    let (initial_key_count, mut ids) = (redis.find_keys("*card*").len(), 2..=900);
    wait_for("writes to Redis to resume", || {
        get_card_likes(&node, ids.next().unwrap()) > 0
            && redis.find_keys("*card*").len() > initial_key_count
    });
}

#[test]
fn card_invalidated_faster_than_it_loads_is_still_served() {
    let db = Database::create_mysql().with_articles(2);
    let node = Node::start(&settings_with_slow_card(&db, 0.2));
    std::thread::scope(|scope| {
        let client_thread = scope.spawn(|| [(); 3].map(|()| node.get("/articles/1").status));
        wait_for("the card requests to finish", || {
            node.post("/invalidate", "{\"ids\": [1]}").status == 202 && client_thread.is_finished()
        });
        assert_eq!(client_thread.join().unwrap(), [200; 3]);
    });
}

#[test]
fn stale_card_is_not_served_after_a_404() {
    let (db, redis) = (Database::create_mysql().with_articles(2), RedisServer::start());
    let settings = Settings::new(&db).with_redis(redis.port).set("cards.ttl", "50ms");
    let (mut holder, node) = (Node::start(&settings), Node::start(&settings));
    get_card_likes(&node, 1);
    db.hide_article(1);
    // As the new holder, the node keeps its cached card, and builds a Bloom filter that lacks the
    // id.
    let read_filter_header = format!("GETRANGE {} 0 7", redis.wait_for_key("filter"));
    let previous_header: Vec<u8> = redis.query(&read_filter_header);
    holder.stop();
    wait_for("the Bloom filter to be rebuilt", || {
        redis.query::<Vec<u8>>(&read_filter_header) != previous_header
    });
    wait_for("the card to return 404", || node.get("/articles/1").status == 404);
    db.execute("DROP TABLE interactives");
    assert_eq!(node.get("/articles/1").status, 503);
}
