//! The `serve` benchmark: the cost per request, compared with nginx, Varnish and a server that
//! serializes the list for each request.

use crate::baselines::BaselineServer;
use crate::dataset::settings_with_hot_board;
use crate::load::{LoadResult, LoadTest, SERVER_CORE};
use crate::measure::print_table_header;
use crate::support::{Database, HttpClient, Node, Process};

const ROUND_COUNT: usize = 11;
const ACCEPT_GZIP: [(&str, &str); 1] = [("accept-encoding", "gzip")];
const TARGET_COMPRESSED_BYTES: usize = 25_000;

/// Starts a node, and increases `articles.abstract_length` until the gzipped list is about 25 KB.
pub fn start_node_with_25_kb_list(db: &Database) -> Node {
    let settings = settings_with_hot_board(db)
        .with_cards()
        .set("articles.content_format", "markdown")
        .with_cpu_core(SERVER_CORE);
    let node = Node::start(&settings);
    for length in (128..2000).step_by(16) {
        assert_eq!(
            node.reload_config(&settings.clone().set("articles.abstract_length", length)).status,
            204
        );
        if node.public.get("/ranking", &ACCEPT_GZIP).body.len() >= TARGET_COMPRESSED_BYTES {
            break;
        }
    }
    node
}

/// Creates a SQLite database of 2,000 generated articles. The English ones get their text from the
/// CSV file in `HOTLIST_BENCH_CSV` if that is set, and random words otherwise.
pub fn create_article_database() -> Database {
    let db = Database::create_sqlite().with_seed_data(2000);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut generate_word =
        || (0..rng.usize(2..9)).map(|_| rng.lowercase()).chain([' ']).collect::<String>();
    let texts: Vec<[String; 2]> = match std::env::var("HOTLIST_BENCH_CSV") {
        Err(_) => (0..500)
            .map(|_| [8, 200].map(|word_count| (0..word_count).map(|_| generate_word()).collect()))
            .collect(),
        Ok(path) => {
            let mut reader = csv::Reader::from_path(path).unwrap();
            let headers = reader.headers().unwrap().clone();
            let columns = ["title", "text"]
                .map(|name| headers.iter().position(|header| header.ends_with(name)).unwrap());
            reader
                .records()
                .flatten()
                .map(|record| columns.map(|column| record[column].replace('\'', "''")))
                .collect()
        }
    };
    let english_ids = db.query_column("SELECT id FROM articles WHERE title < '~'");
    // Concatenate three texts per article, because many real ones are too short for a 25 KB list.
    let updates =
        english_ids.iter().zip(texts.windows(3).step_by(2).cycle()).map(|(id, text_group)| {
            let (title, text) = (
                &text_group[0][0],
                text_group.iter().map(|[_, text]| text.as_str()).collect::<Vec<_>>().join("\n\n"),
            );
            format!("UPDATE articles SET title = '{title}', content = '{text}' WHERE id = {id};")
        });
    db.execute(&format!("BEGIN; {} COMMIT", updates.collect::<String>()));
    db
}

/// Verifies that every server returns the same body for each workload, then prints the cost per
/// request of each.
pub fn run() {
    let (db, directory) = (create_article_database(), tempfile::tempdir().unwrap());
    let (node, directory) = (start_node_with_25_kb_list(&db), directory.path());
    let card_path = format!("/articles/{}", node.get_ids("")[0]);
    let workloads = [
        ("`/ranking`, gzip", "/ranking", "ranking"),
        ("a 304", "/ranking", "ranking"),
        ("`limit=10`", "/ranking?limit=10", "ten"),
        ("a category", "/ranking?category=tech", "tech"),
        ("a card", &card_path, "card"),
    ];
    for (_, path, file_name) in workloads {
        std::fs::write(directory.join(file_name), node.get(path).body).unwrap();
        // hotlist does not compress cards, so a card's `.gz` file is uncompressed too. Writing it
        // anyway saves nginx a failed file lookup.
        std::fs::write(
            directory.join(format!("{file_name}.gz")),
            node.public.get(path, &ACCEPT_GZIP).body,
        )
        .unwrap();
    }
    let cache_control = node.get("/ranking").header("cache-control").to_owned();
    let static_servers = [true, false].map(|use_sendfile| {
        BaselineServer::start_nginx_static(directory, &cache_control, use_sendfile)
    });
    let origin_port = static_servers[0].client.port;
    let other_servers = [
        ("Varnish", BaselineServer::start_varnish(directory, origin_port)),
        ("nginx `proxy_cache`", BaselineServer::start_nginx_proxy_cache(directory, origin_port)),
        ("axum, serializing, uncompressed", BaselineServer::start_serializer(directory)),
    ];

    print_table_header(&format!("work | server | {} | hotlist's lead", LoadResult::TABLE_COLUMNS));
    for (workload_index, (workload, path, file_name)) in workloads.into_iter().enumerate() {
        let file_name = format!("/{file_name}");
        let mut servers: Vec<(&str, &Process, &HttpClient, &str)> =
            vec![("hotlist", &node.process, &node.public, path)];
        servers.extend(static_servers.iter().map(|baseline| {
            ("nginx, static file", &baseline.process, &baseline.client, &*file_name)
        }));
        servers.extend(
            other_servers
                .iter()
                .filter(|_| workload_index == 0)
                .map(|(name, baseline)| (*name, &baseline.process, &baseline.client, path)),
        );

        let expected_body = node.public.get(path, &ACCEPT_GZIP).body;
        let load_tests = servers.iter().map(|(name, _, client, path)| {
            let response = client.get(path, &ACCEPT_GZIP);
            assert!(
                response.body == expected_body
                    || (name.starts_with("axum") && response.body == node.get(path).body),
                "{name} returned a different body for {path}"
            );
            // Use many short, interleaved rounds, so that machine noise affects all servers
            // equally.
            let load_test =
                LoadTest { duration_seconds: 1, ..LoadTest::new(client.build_url(path)) };
            if workload_index != 1 {
                return load_test;
            }
            assert_eq!(
                client
                    .get(path, &[ACCEPT_GZIP[0], ("if-none-match", response.header("etag"))])
                    .status,
                304
            );
            load_test.with_header(&format!("If-None-Match: {}", response.header("etag")))
        });
        let load_tests: Vec<_> = load_tests.collect();
        let run_round = |_| {
            servers
                .iter()
                .zip(&load_tests)
                .map(|(server, load_test)| load_test.run(server.1))
                .collect::<Vec<_>>()
        };
        let rounds: Vec<_> = (0..ROUND_COUNT).map(run_round).collect();
        let aggregate_results = |server_index: usize| {
            LoadResult::aggregate(
                &rounds.iter().map(|round| round[server_index]).collect::<Vec<_>>(),
            )
        };
        let mut results: Vec<_> = servers
            .iter()
            .enumerate()
            .map(|(index, server)| (server.0, aggregate_results(index)))
            .collect();
        // Report nginx only with the `sendfile` setting that uses less CPU time.
        let is_sendfile_faster =
            results[1].1.cpu_micros_per_request < results[2].1.cpu_micros_per_request;
        results.remove(if is_sendfile_faster { 2 } else { 1 });

        let size_label = if workload_index == 1 {
            String::new()
        } else {
            format!(", {:.1} KB", expected_body.len() as f64 / 1000.0)
        };
        println!("| {workload}{size_label} | hotlist | {} | |", results[0].1.format_cells());
        for (name, result) in &results[1..] {
            assert_eq!(result.error_response_count + results[0].1.error_response_count, 0.0);
            println!(
                "| | {name} | {} | {:.2}x |",
                result.format_cells(),
                result.cpu_micros_per_request / results[0].1.cpu_micros_per_request
            );
        }
    }
}
