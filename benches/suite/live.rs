//! The `live` benchmark: the latency from a MySQL commit until every node serves the change, with a
//! million candidates, continuous like updates and scheduled scans.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::dataset::{get_large_server, get_million_article_db, settings_with_hot_board};
use crate::load::{LoadResult, LoadTest, SERVER_CORE};
use crate::measure::{compute_percentile, measure_seconds, poll_until, print_table_header};
use crate::support::{Database, Node, RedisServer};

const LIKES_PER_SECOND: u32 = 1000;
const LATENCY_TEST_DURATION: Duration = Duration::from_secs(60);

/// Increments like counts at [`LIKES_PER_SECOND`] until `should_stop` is set. Half of the updates
/// go to `listed_ids`, so that nearly every batch changes several lists.
fn generate_likes(listed_ids: &[String], should_stop: &AtomicBool, like_count: &AtomicU64) {
    let (db, mut rng, started_at) = (
        Database::connect_lazy(get_large_server().port, get_million_article_db().name()),
        fastrand::Rng::with_seed(1),
        Instant::now(),
    );
    // Each round trip sends ten statements, and each statement is a separate transaction.
    for batch_number in (1..).take_while(|_| !should_stop.load(Relaxed)) {
        let mut build_like_statement = || {
            let id = if rng.bool() {
                rng.choice(listed_ids).unwrap().clone()
            } else {
                rng.u32(1..=1_000_000).to_string()
            };
            format!(
                "UPDATE interactives SET like_cnt = like_cnt + 1 WHERE biz = 'article' AND biz_id = {id};"
            )
        };
        db.execute(&[(); 10].map(|()| build_like_statement()).concat());
        like_count.fetch_add(10, Relaxed);
        thread::sleep(
            (Duration::from_secs(10) * batch_number / LIKES_PER_SECOND)
                .saturating_sub(started_at.elapsed()),
        );
    }
}

/// Prints the propagation latency, then the effect of like updates on the holder's cost per
/// request.
pub fn run() {
    let (db, redis) = (get_million_article_db(), RedisServer::start());
    let settings = settings_with_hot_board(db)
        .with_redis(redis.port)
        .with_binlog()
        .with_cards()
        .set("ranking.schedule", "*/30 * * * * *");
    let nodes = [Node::start(&settings.clone().with_cpu_core(SERVER_CORE)), Node::start(&settings)];
    let (holder, mut listed_ids) = (&nodes[0], nodes[0].get_ids(""));
    redis.wait_for_key("filter");
    // The duration equals the scan interval, so that each measurement includes one scan.
    let load_test =
        LoadTest { duration_seconds: 30, ..LoadTest::new(holder.public.build_url("/ranking")) };
    let run_with_likes = |listed_ids: &[String], operation: &mut dyn FnMut()| {
        let (should_stop, like_count) = (AtomicBool::new(false), AtomicU64::new(0));
        let elapsed_seconds = thread::scope(|scope| {
            scope.spawn(|| generate_likes(listed_ids, &should_stop, &like_count));
            let elapsed_seconds = measure_seconds(operation);
            should_stop.store(true, Relaxed);
            elapsed_seconds
        });
        like_count.load(Relaxed) as f64 / elapsed_seconds
    };

    let probe_id: i64 = listed_ids.remove(0).parse().unwrap();
    let (mut latencies_millis, mut rerank_millis, started_at) =
        (Vec::new(), Vec::new(), Instant::now());
    let likes_per_second = run_with_likes(&listed_ids, &mut || {
        for likes in (10_000_000..).take_while(|_| started_at.elapsed() < LATENCY_TEST_DURATION) {
            db.set_likes(probe_id, likes);
            let is_visible =
                |node: &Node| node.get("/ranking?limit=1").parse_items()[0]["likes"] == likes;
            latencies_millis.push(
                1000.0
                    * measure_seconds(|| {
                        nodes.iter().for_each(|node| poll_until(|| is_visible(node)))
                    }),
            );
            rerank_millis.push(1000.0 * holder.get_metric("rerank_seconds"));
            thread::sleep(Duration::from_millis(fastrand::u64(..130)));
        }
    });
    println!(
        "\n{} probes, {likes_per_second:.0} likes a second, {} scans",
        latencies_millis.len(),
        holder.get_scan_count("published") - 1.0
    );
    print_table_header("ms | median | p99 | worst");
    for (name, values) in
        [("commit to visible on both nodes", latencies_millis), ("one re-rank", rerank_millis)]
    {
        let [median, p99, worst] =
            [50.0, 99.0, 100.0].map(|percent| compute_percentile(values.clone(), percent));
        println!("| {name} | {median:.0} | {p99:.0} | {worst:.0} |");
    }

    let idle_result = load_test.run(&holder.process);
    let mut busy_result = idle_result;
    run_with_likes(&listed_ids, &mut || busy_result = load_test.run(&holder.process));
    print_table_header(&format!(
        "`/ranking` on the holder | {} | requests for the same CPU",
        LoadResult::TABLE_COLUMNS
    ));
    println!("| no likes | {} | 100% |", idle_result.format_cells());
    println!(
        "| likes arriving | {} | {:.0}% |",
        busy_result.format_cells(),
        100.0 * idle_result.cpu_micros_per_request / busy_result.cpu_micros_per_request
    );
}
