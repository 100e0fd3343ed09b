//! The public HTTP API, and the server's connection limits, timeouts and graceful shutdown.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::support::{
    Database, HttpClient, Node, Process, Settings, assert_contains_all, find_free_port, wait_for,
};

/// Starts a node on a SQLite database of 30 articles, with the settings that `configure` returns.
/// The caller must keep the database alive, because dropping it deletes the file.
fn start_node(configure: impl FnOnce(Settings) -> Settings) -> (Node, Database) {
    let db = Database::create_sqlite().with_articles(30);
    (Node::start(&configure(Settings::new(&db))), db)
}

/// Reads from `stream` until the server closes it. Panics if a read blocks for 40 seconds.
fn read_until_closed(mut stream: TcpStream) -> String {
    stream.set_read_timeout(Some(std::time::Duration::from_secs(40))).unwrap();
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn ranking_and_boards_responses_match_the_documented_schema() {
    let (node, db) = start_node(|settings| settings);
    let title = "</script>\"'../\u{2028}";
    db.execute(&format!(
        "UPDATE articles SET published_at = 1700000000000, title = '{}'",
        title.replace('\'', "''")
    ));
    node.refresh_lists();
    let response = node.get("/ranking?category=even&offset=1&limit=1");
    let (body, version) = (response.json(), response.parse_generated_at());
    let item = json!({
        "rank": 2, "id": "28", "title": title, "abstract": "Text 28",
        "published_at": "2023-11-14T22:13:20Z", "categories": ["even"], "likes": 28
    });
    let expected = json!({
        "board": "hot", "category": "even", "version": version, "generated_at": body["generated_at"], "total": 15, "items": [item]
    });
    assert_eq!(body, expected);
    assert_eq!(
        (response.header("x-cache"), response.header("content-type")),
        ("local", "application/json")
    );
    assert_contains_all(response.header("cache-control"), &["max-age=5", "stale-if-error"]);
    let categories = json!([{"name": "even", "total": 15}, {"name": "odd", "total": 15}]);
    assert_eq!(
        node.get("/boards").json(),
        json!({"default": "hot", "boards": [{"name": "hot", "categories": categories}]})
    );
}

#[test]
fn query_parameters_are_parsed_leniently_and_errors_name_the_cause() {
    let (node, _db) = start_node(|settings| settings);
    for query in [
        "board=&category=&limit=&offset=&min_version=",
        "utm=%ff&&x",
        "Board=HOT&limit=99999999999999999999999",
    ] {
        assert_eq!(node.get_ids(query).len(), 30, "{query}");
    }
    assert_eq!(node.get_ids("LIMIT=+2%20&limit=+2%20"), ["30", "29"]);
    assert!(node.get_ids("offset=99999999999999999999999").is_empty());
    let unknown_category_body = node.get("/ranking?category=Even%22").json();
    assert_eq!(
        (&unknown_category_body["category"], &unknown_category_body["total"]),
        (&json!("Even\""), &json!(0))
    );
    assert_eq!(unknown_category_body["version"], node.get_version(""));
    assert_eq!(
        node.get("/ranking?min_version=99999999999999").status_and_cache_tier(),
        (200, "stale")
    );

    for query in
        ["limit=0", "limit=-1", "limit=1.5", "offset=ten", "min_version=1e3", "limit=1&limit=2"]
    {
        node.get(&format!("/ranking?{query}")).assert_error(400, query.split('=').next().unwrap());
    }
    node.get("/ranking?board=cold").assert_error(404, "hot");
    node.get("/articles/1").assert_error(404, "[cards]");
    node.get("/metrics").assert_error(404, "no such route");
    node.public.send_request("POST", "/ranking", &[], "").unwrap().assert_error(405, "POST");
}

#[test]
fn responses_support_content_encoding_conditional_requests_and_head() {
    let (node, _db) = start_node(|settings| settings);
    for path in ["/ranking", "/ranking?limit=3", "/ranking?category=odd", "/hotlist.js"] {
        let uncompressed = node.get(path);
        for (accept_encoding, expected_encoding) in [
            ("gzip, deflate, br", "br"),
            ("GZIP", "gzip"),
            ("br;q=0, *", "gzip"),
            ("br ; q=0.1, gzip;q=0.9", "gzip"),
            ("gzip;q=0", ""),
            ("gzip;q=0.5, identity", ""),
            ("zstd", ""),
        ] {
            let response = node.public.get(path, &[("accept-encoding", accept_encoding)]);
            assert_eq!(
                (response.header("content-encoding"), response.header("vary")),
                (expected_encoding, "Accept-Encoding")
            );
            let mut decoder: Box<dyn Read> = match expected_encoding {
                "br" => Box::new(brotli::Decompressor::new(&response.body[..], 4096)),
                "gzip" => Box::new(flate2::read::GzDecoder::new(&response.body[..])),
                _ => Box::new(&response.body[..]),
            };
            assert_eq!(std::io::read_to_string(&mut decoder).unwrap(), uncompressed.text());
        }
        let etag = uncompressed.header("etag");
        for if_none_match in [etag, &etag[2..], &format!("\"other\", {etag}"), "*"] {
            let response = node.public.get(path, &[("if-none-match", if_none_match)]);
            assert_eq!(
                (response.status, response.header("etag"), response.body.len()),
                (304, etag, 0)
            );
            assert_eq!(response.header("cache-control"), uncompressed.header("cache-control"));
            assert_eq!(response.header("content-length"), "");
        }
        assert_eq!(node.public.get(path, &[("if-none-match", "\"other\"")]).status, 200);
        let head_response = node.public.send_request("HEAD", path, &[], "").unwrap();
        assert_eq!(
            (head_response.header("content-length"), head_response.body.len()),
            (&*uncompressed.body.len().to_string(), 0)
        );
    }
}

#[test]
fn pages_beyond_the_page_cache_limit_are_correct_but_uncompressed() {
    let (node, _db) = start_node(|settings| settings);
    let get_page =
        |limit| node.public.get(&format!("/ranking?limit={limit}"), &[("accept-encoding", "gzip")]);
    let responses: Vec<_> = (1..30).map(get_page).collect();
    assert_eq!(responses[0].header("content-encoding"), "gzip");
    assert_eq!(
        (responses[28].header("content-encoding"), responses[28].parse_ids().len()),
        ("", 29)
    );
}

#[test]
fn cors_allows_only_configured_origins_and_sets_vary() {
    let (node, db) =
        start_node(|settings| settings.set("http.cors_origins", ["https://Site.test/"]));
    let get_cors_headers = |path, headers: &[_]| {
        let response = node.public.get(path, headers);
        [response.header("access-control-allow-origin"), response.header("vary")].map(str::to_owned)
    };
    for path in ["/ranking", "/ranking?limit=0", "/hotlist.js"] {
        assert_eq!(
            get_cors_headers(path, &[("origin", "https://site.test")]),
            ["https://site.test", "Accept-Encoding, Origin"]
        );
        assert_eq!(
            get_cors_headers(path, &[("origin", "https://other.test")]),
            ["", "Accept-Encoding, Origin"]
        );
        assert_eq!(get_cors_headers(path, &[]), ["", "Accept-Encoding, Origin"]);
    }
    let preflight_headers =
        [("origin", "https://site.test"), ("access-control-request-method", "GET")];
    let preflight =
        node.public.send_request("OPTIONS", "/ranking", &preflight_headers, "").unwrap();
    assert_eq!(preflight.status, 204);
    assert_contains_all(preflight.header("access-control-allow-headers"), &["If-None-Match"]);
    assert_eq!(node.reload_config(&Settings::new(&db).set("http.cors_origins", ["*"])).status, 204);
    assert_eq!(get_cors_headers("/ranking", &[]), ["*", "Accept-Encoding"]);
}

#[test]
fn oversized_or_slow_headers_are_rejected_and_idle_connection_stays_open() {
    let (node, _db) = start_node(|settings| settings);
    assert_eq!(node.public.get("/ranking", &[("cookie", &"a".repeat(15_000))]).status, 200);
    node.public.get("/ranking", &[("cookie", &"a".repeat(17_000))]).assert_error(431, "16 KB");

    let [mut idle, mut slow, silent] =
        [(); 3].map(|()| TcpStream::connect(("127.0.0.1", node.public.port)).unwrap());
    idle.write_all(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
    slow.write_all(b"GET /healthz HTTP/1.1\r\nx: ").unwrap();
    wait_for("the server to close the connection with the incomplete header", || {
        slow.write_all(b"a").is_err()
    });
    assert!(!read_until_closed(silent).contains("200"));
    idle.write_all(b"GET /healthz HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n").unwrap();
    assert_eq!(read_until_closed(idle).matches("200 OK").count(), 2);
}

#[test]
fn connections_over_the_limit_get_503_and_existing_ones_are_served() {
    let (directory, client) = (tempfile::tempdir().unwrap(), HttpClient::new(find_free_port()));
    let script = format!("ulimit -n 200 && exec \"$0\" demo --listen 127.0.0.1:{}", client.port);
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_hotlist")]).env("TMPDIR", directory.path());
    let mut demo = Process::spawn(&mut command, &directory.path().join("demo.log"));
    demo.wait_until_ready("the demo to be ready", || {
        client.send_request("GET", "/readyz", &[], "").is_ok_and(|response| response.status == 200)
    });

    let idle_connections: Vec<_> =
        (0..60).map(|_| TcpStream::connect(("127.0.0.1", client.port)).unwrap()).collect();
    HttpClient::new(client.port).get("/ranking", &[]).assert_error(503, "50 connections");
    assert_eq!(client.get("/ranking", &[]).status, 200);
    drop(idle_connections);
    wait_for("a new connection to be accepted", || {
        HttpClient::new(client.port).get("/ranking", &[]).status == 200
    });
}

#[test]
fn shutdown_completes_in_flight_requests_and_times_out_incomplete_ones() {
    let mut node =
        Node::spawn(&Settings::new(&Database::connect_lazy(find_free_port(), "unreachable")));
    let [mut in_flight, mut incomplete] =
        [(); 2].map(|()| TcpStream::connect(("127.0.0.1", node.public.port)).unwrap());
    in_flight.write_all(b"GET /ranking HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
    incomplete.write_all(b"GET /ranking HTTP/1.1\r\n").unwrap();
    wait_for("both connections to be accepted", || node.get_metric("http_connections") >= 4.0);
    node.stop();
    assert_contains_all(&read_until_closed(in_flight), &["503", "retry-after", "no list yet"]);
}
