//! The `cards` benchmark: `GET /articles/{id}` on a million articles, under Zipf-distributed
//! requests and under requests for ids that do not exist.

use std::thread;
use std::time::Duration;

use crate::dataset::{get_million_article_db, settings_with_hot_board};
use crate::load::LoadTest;
use crate::measure::print_table_header;
use crate::support::{MysqlServer, Node, RedisServer};

/// Samples a Zipf distribution with exponent 0.99 by inverting its continuous approximation. The
/// multiplication by 7919 spreads the popular ids across the table.
const ZIPF_PATH_EXPRESSION: &str = "'/articles/' .. (math.floor((0.5^0.01 + math.random() * (1000000.5^0.01 - 0.5^0.01))^100 + 0.5) * 7919 % 1000000 + 1)";
/// Samples ids uniformly from a range in which no article exists.
const UNKNOWN_ID_PATH_EXPRESSION: &str = "'/articles/' .. math.random(2000000, 2000000000)";
/// The warm-up is a request count, not a duration, so that it fills the cache on any machine.
const WARMUP_REQUEST_COUNT: f64 = 3e6;
const CACHE_TIERS: [&str; 5] = ["local", "stale", "redis", "database", "unavailable"];

/// Returns a load test with 800 connections, whose paths come from the Lua `path_expression`.
fn build_load_test(node: &Node, path_expression: &str, duration_seconds: u32) -> LoadTest {
    LoadTest {
        connection_count: 800,
        duration_seconds,
        path_expression: Some(path_expression.to_owned()),
        ..LoadTest::new(node.public.build_url("/"))
    }
}

/// Prints the share of each cache tier under Zipf load, then the load that unknown ids put on MySQL
/// and Redis.
pub fn run() {
    let (db, redis) = (get_million_article_db(), RedisServer::start());
    let settings = settings_with_hot_board(db).with_redis(redis.port).set("cards.memory", "256MB");
    let node = Node::start(&settings.clone().set("cards.ttl", "1h"));
    redis.wait_for_key("filter");

    print_table_header(
        "Zipf 0.99 | requests a second | local | stale | Redis | MySQL | 503 | resident memory",
    );
    let measure_zipf_load = |name: &str, node: &Node| {
        let mut warmup_request_count = 0.0;
        while warmup_request_count < WARMUP_REQUEST_COUNT {
            warmup_request_count +=
                build_load_test(node, ZIPF_PATH_EXPRESSION, 70).run(&node.process).request_count;
        }
        let get_response_counts = || {
            CACHE_TIERS.map(|tier| {
                node.get_metric(&format!(
                    "answers_total{{route=\"/articles/{{id}}\",cache=\"{tier}\"}}"
                ))
            })
        };
        let (before, result, after) = (
            get_response_counts(),
            build_load_test(node, ZIPF_PATH_EXPRESSION, 20).run(&node.process),
            get_response_counts(),
        );
        let percentages = before.iter().zip(after).map(|(before, after)| {
            format!("{:.1}% | ", 100.0 * (after - before) / result.request_count)
        });
        println!(
            "| {name} | {:.0} | {}{:.0} MB |",
            result.requests_per_second,
            percentages.collect::<String>(),
            node.process.read_memory_megabytes("VmRSS")
        );
    };
    measure_zipf_load("`ttl = \"1h\"`", &node);
    drop(node);
    redis.execute("FLUSHALL");
    let node = Node::start(&settings.set("cards.ttl", "60s"));
    measure_zipf_load("`ttl = \"60s\"`", &node);

    let status_schema =
        if MysqlServer::is_mariadb() { "information_schema" } else { "performance_schema" };
    let statement_count_sql = format!(
        "SELECT variable_value FROM {status_schema}.global_status WHERE variable_name = 'Questions'"
    );
    let get_statement_count = || db.query_column(&statement_count_sql)[0].parse::<f64>().unwrap();
    thread::sleep(Duration::from_secs(2));
    // Each write of a card or a 404 to Redis deletes its load lock, so DEL calls count the writes.
    let (initial_statement_count, initial_write_count) =
        (get_statement_count(), redis.get_call_count("del"));
    let (mut valid_request_count, mut failure_count) = (0, 0);
    let result = thread::scope(|scope| {
        let load_thread = scope
            .spawn(|| build_load_test(&node, UNKNOWN_ID_PATH_EXPRESSION, 20).run(&node.process));
        while !load_thread.is_finished() {
            let paths =
                [format!("/articles/{}", fastrand::u32(1..=1_000_000)), "/ranking".to_owned()];
            failure_count += paths.iter().filter(|path| node.get(path).status != 200).count();
            valid_request_count += paths.len();
        }
        load_thread.join().unwrap()
    });
    let stored_unknown_id_count = (redis.get_call_count("del") - initial_write_count) as f64
        - valid_request_count as f64 / 2.0;
    print_table_header(
        "random ids a second | MySQL statements a second | share stored in Redis | real requests that failed",
    );
    let (statements_per_second, stored_percent) = (
        (get_statement_count() - initial_statement_count) / 20.0,
        100.0 * stored_unknown_id_count / result.request_count,
    );
    println!(
        "| {:.0} | {statements_per_second:.1} | {stored_percent:.2}% | {failure_count} of {valid_request_count} |",
        result.requests_per_second
    );
}
