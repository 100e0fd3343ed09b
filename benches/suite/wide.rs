//! The `wide` benchmark: CLI commands, startup and reload, unusual data shapes, and unusual traffic
//! patterns.

use std::net::TcpStream;
use std::thread;

use crate::dataset::{get_large_server, get_million_article_db, settings_with_hot_board};
use crate::load::{LoadResult, LoadTest, SERVER_CORE};
use crate::measure::{
    compute_median, measure_refresh_seconds, measure_seconds, poll_until, print_table_header,
};
use crate::support::{ARTICLES_QUERY, Database, Node, RedisServer, Settings, run_cli};
use crate::{refresh, serve};

pub fn run() {
    benchmark_commands_and_startup();
    benchmark_data_shapes();
    benchmark_traffic_patterns();
}

/// Formats `seconds` as milliseconds if it is less than 1, and as seconds otherwise.
fn format_duration(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.0} ms", seconds * 1000.0) } else { format!("{seconds:.2} s") }
}

/// Prints the duration of each CLI command, of startup from each source of lists, and of reloads.
fn benchmark_commands_and_startup() {
    print_table_header(
        "articles | `seed` | `check` | `explain` | start, by a scan | from Redis | from disk | reload | reload, new formula",
    );
    for (name, db, article_count) in [
        ("1,000", get_large_server().create_database(), 1000),
        ("1M", get_large_server().create_database(), 1_000_000),
        ("1M, SQLite", Database::create_sqlite(), 1_000_000),
    ] {
        let (db, redis) = (db.with_schema(), RedisServer::start());
        let settings =
            settings_with_hot_board(&db).with_redis(redis.port).set("ranking.snapshot_dir", "data");
        let mut durations = vec![
            measure_seconds(|| {
                run_cli(
                    &["seed", "--articles", &article_count.to_string()],
                    &Settings::for_root_user(&db),
                )
                .assert_success()
            }),
            measure_seconds(|| run_cli(&["check"], &settings).assert_success()),
            measure_seconds(|| run_cli(&["explain", "500"], &settings).assert_success()),
        ];
        let (mut first_node, scan_startup_seconds) = measure_startup(&settings);
        redis.wait_for_key("top_n");
        durations.extend([scan_startup_seconds, measure_startup(&settings).1]);
        first_node.stop();
        redis.execute("FLUSHALL");
        durations.push(measure_seconds(|| (first_node.restart(), first_node.get_ids(""))));
        poll_until(|| first_node.get_scan_count("published") > 0.0);
        let measure_reload = |settings: &Settings| {
            measure_seconds(|| assert_eq!(first_node.reload_config(settings).status, 204))
        };
        durations.push(measure_reload(&settings));
        durations.push(measure_reload(&settings.set("boards.hot.score", "likes")));
        println!(
            "| {name} | {} |",
            durations.into_iter().map(format_duration).collect::<Vec<_>>().join(" | ")
        );
    }
}

/// Starts a node and returns it with the number of seconds until `/ranking` first returned 200.
fn measure_startup(settings: &Settings) -> (Node, f64) {
    let mut node = None;
    let elapsed_seconds = measure_seconds(|| {
        let node = node.insert(Node::spawn(settings));
        poll_until(|| node.get("/ranking").status == 200);
    });
    (node.unwrap(), elapsed_seconds)
}

/// Prints the refresh, follower sync and export durations and the peak memory for each data shape.
fn benchmark_data_shapes() {
    let (db, large_content_db) =
        (get_million_article_db(), get_large_server().create_database().with_seed_data(10_000));
    large_content_db.execute("UPDATE articles SET content = REPEAT(CONCAT('<div class=\"a\"><p>', content, '</p></div>'), 350)");
    let text_id_db = get_large_server().create_database().with_schema();
    text_id_db.execute(&format!(
        "ALTER TABLE articles MODIFY id CHAR(24); ALTER TABLE interactives MODIFY biz_id CHAR(24) COLLATE utf8mb4_bin;
         ALTER TABLE articles MODIFY id CHAR(24) COLLATE utf8mb4_bin;
         INSERT INTO articles SELECT LPAD(HEX(id * 7919), 24, '65'), title, content, author, category, 2, published_at FROM {0}.articles;
         INSERT INTO interactives (biz_id, like_cnt) SELECT LPAD(HEX(biz_id * 7919), 24, '65'), like_cnt FROM {0}.interactives",
        db.name()
    ));
    let thousand_category_query = ARTICLES_QUERY.replace("a.category", "a.id % 1000 AS category");
    print_table_header("shape | refresh | then on a follower | then exported | peak memory");
    for (name, settings) in [
        ("1M, 20 categories", settings_with_hot_board(db)),
        ("1M, `per_author = 3`", settings_with_hot_board(db).set("boards.hot.per_author", 3)),
        ("1M, `size = 1000`", settings_with_hot_board(db).set("boards.hot.size", 1000)),
        (
            "1M, 1,000 categories",
            settings_with_hot_board(db).set("articles.query", thousand_category_query),
        ),
        ("1M, 24-character ids", settings_with_hot_board(&text_id_db)),
        (
            "10,000 with 64 KB of HTML",
            settings_with_hot_board(&large_content_db).set("articles.content_format", "html"),
        ),
        (
            "10,000 with 64 KB of Markdown",
            settings_with_hot_board(&large_content_db).set("articles.content_format", "markdown"),
        ),
    ] {
        let redis = RedisServer::start();
        let settings = settings.with_redis(redis.port);
        let (holder, follower) = (
            Node::start(&settings.clone().set("export.url", "file://out")),
            Node::start(&settings),
        );
        let get_index_mtime = || {
            holder.resolve_path("out/index.json").metadata().and_then(|file| file.modified()).ok()
        };
        poll_until(|| get_index_mtime().is_some());
        let run_round = |_| {
            let previous_mtime = get_index_mtime();
            let refresh_duration = measure_refresh_seconds(&holder);
            let sync_duration = measure_seconds(|| {
                poll_until(|| follower.get_version("limit=1") == holder.get_version("limit=1"))
            });
            [
                refresh_duration,
                sync_duration,
                sync_duration
                    + measure_seconds(|| poll_until(|| get_index_mtime() != previous_mtime)),
            ]
        };
        let rounds: Vec<_> = (0..3).map(run_round).collect();
        let medians = [0, 1, 2]
            .map(|step| format_duration(compute_median(rounds.iter().map(|round| round[step]))));
        println!(
            "| {name} | {} | {:.0} MB |",
            medians.join(" | "),
            holder.process.read_memory_megabytes("VmHWM")
        );
    }
}

/// Prints the cost per request under several connection patterns and during background work.
fn benchmark_traffic_patterns() {
    let db = serve::create_article_database();
    let node = serve::start_node_with_25_kb_list(&db);
    let default_load = LoadTest::new(node.public.build_url("/ranking"));
    print_table_header(&format!("crowd | {} | resident memory", LoadResult::TABLE_COLUMNS));
    let print_row = |name: &str, node: &Node, results: &[LoadResult]| {
        println!(
            "| {name} | {} | {:.0} MB |",
            LoadResult::aggregate(results).format_cells(),
            node.process.read_memory_megabytes("VmRSS")
        );
    };
    let measure_load = |name: &str, load_test: &LoadTest| {
        print_row(name, &node, &[(); 3].map(|()| load_test.run(&node.process)))
    };
    measure_load("64 connections, 25 KB", &default_load);
    measure_load(
        "a new connection for each request",
        &default_load.clone().with_header("Connection: close"),
    );
    let random_page_expression =
        "'/ranking?limit=' .. math.random(100) .. '&offset=' .. math.random(0, 99)";
    measure_load(
        "random `limit` and `offset`",
        &LoadTest { path_expression: Some(random_page_expression.into()), ..default_load.clone() },
    );
    let idle_connections = (0..10_000).map(|_| {
        let mut stream = TcpStream::connect(("127.0.0.1", node.public.port)).unwrap();
        std::io::Write::write_all(&mut stream, b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n")
            .unwrap();
        stream
    });
    let idle_connections: Vec<_> = idle_connections.collect();
    measure_load("beside 10,000 idle connections", &default_load);
    drop(idle_connections);

    // With only two cores, the database competes with the client or the node for CPU time. The
    // third task is a control: a query that does not involve the node measures that contention.
    let node =
        Node::start(&settings_with_hot_board(get_million_article_db()).with_cpu_core(SERVER_CORE));
    let load_test =
        LoadTest { duration_seconds: 1, ..LoadTest::new(node.public.build_url("/ranking")) };
    let measure_during = |background_task: &(dyn Fn() + Sync)| {
        thread::scope(|scope| {
            scope.spawn(background_task);
            load_test.run(&node.process)
        })
    };
    let background_tasks: [(_, &(dyn Fn() + Sync)); 3] = [
        ("1M articles, quiet", &|| ()),
        ("during a refresh", &|| _ = measure_refresh_seconds(&node)),
        ("during the database's own top-100, with no refresh", &|| {
            refresh::query_top_100(get_million_article_db(), 1)
        }),
    ];
    let rounds = [(); 7]
        .map(|()| background_tasks.map(|(_, background_task)| measure_during(background_task)));
    for (index, (name, _)) in background_tasks.into_iter().enumerate() {
        print_row(name, &node, &rounds.map(|round| round[index]));
    }
}
