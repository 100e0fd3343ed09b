//! The static export to a local directory. `tests/delivery` covers the export to an S3 bucket.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{
    ARTICLES_QUERY, Database, FaultProxy, MysqlServer, Node, Settings, assert_contains_all,
    set_query_delay, settings_with_query_delay, wait_for, wait_for_sleeping_query,
};

/// Returns the paths of all files under `directory`, recursively, or none if it does not exist.
fn list_files(directory: &Path) -> Vec<String> {
    let paths = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .flat_map(
            |path| if path.is_dir() { list_files(&path) } else { vec![path.display().to_string()] },
        )
        .collect()
}

/// Reads `path` under the node's export directory, `out`. Returns an empty string if that fails.
fn read_export_file(node: &Node, path: &str) -> String {
    std::fs::read_to_string(node.resolve_path("out").join(path)).unwrap_or_default()
}

#[test]
fn every_list_is_exported_with_escaped_text_and_no_path_traversal() {
    let db = Database::create_sqlite().with_schema();
    let long_name = "长".repeat(200);
    let categories =
        ["../../escape", "..", "/", "Tech", "tech", "</script>\"\u{2028}", "top.json", &long_name];
    db.insert_articles(
        &categories
            .iter()
            .zip(1..)
            .map(|(category, id)| (id, id, 1, *category))
            .collect::<Vec<_>>(),
    );
    db.execute("UPDATE articles SET title = '</script><b>&', author = CASE id WHEN 1 THEN '/a?b=\"c' ELSE ' JaVa' || char(9) || 'script:x()' END");
    let query = ARTICLES_QUERY.replace("a.author", "a.author AS url");
    let node = Node::start(
        &Settings::new(&db)
            .with_query(&query)
            .set("articles.fields", ["URL"])
            .set("export.url", "file://out"),
    );
    wait_for("index.json to be exported", || !read_export_file(&node, "index.json").is_empty());

    let index: Value = serde_json::from_str(&read_export_file(&node, "index.json")).unwrap();
    let lists = index["lists"].as_array().unwrap();
    assert_eq!(
        (lists.len(), &lists[0]),
        (9, &json!({"board": "hot", "category": null, "path": "hot/top.json"}))
    );
    for list in lists {
        let (path, category) =
            (list["path"].as_str().unwrap(), list["category"].as_str().unwrap_or_default());
        let response = node.get(&format!(
            "/ranking?category={}",
            form_urlencoded::byte_serialize(category.as_bytes()).collect::<String>()
        ));
        assert_eq!(read_export_file(&node, path), response.text());
        let open_compressed = |suffix| {
            std::fs::File::open(node.resolve_path(&format!("out/{path}.{suffix}"))).unwrap()
        };
        let decoders: [Box<dyn Read>; 2] = [
            Box::new(flate2::read::GzDecoder::new(open_compressed("gz"))),
            Box::new(brotli::Decompressor::new(open_compressed("br"), 4096)),
        ];
        decoders.into_iter().for_each(|decoder| {
            assert_eq!(std::io::read_to_string(decoder).unwrap(), response.text())
        });
    }
    assert_eq!(list_files(&node.resolve_path("out")).len(), 10 * 3 + 2);
    assert_eq!(
        list_files(node.directory.path()).len(),
        10 * 3 + 2 + 2,
        "only config.toml and node.log may be outside the export directory"
    );

    let (module, html) =
        (read_export_file(&node, "hot/top.js"), read_export_file(&node, "hot/top.html"));
    let exported: Value = serde_json::from_str(
        module.strip_prefix("export default ").unwrap().trim_end_matches(";\n"),
    )
    .unwrap();
    assert_eq!(exported, node.get("/ranking").json());
    assert!(
        !module.contains(['<', '\u{2028}']) && !html.contains("<b>") && !html.contains("script:")
    );
    assert_contains_all(&html, &["<a href=\"/a?b=&quot;c\">&lt;/script&gt;&lt;b&gt;&amp;</a>"]);
}

#[test]
fn files_of_removed_lists_are_deleted_and_unrelated_files_are_kept() {
    let db = Database::create_sqlite().with_articles(2);
    let settings =
        Settings::new(&db).set("export.url", "file://out").set("ranking.default_board", "hot");
    let node = Node::start(&settings.clone().set("boards.old.score", "1"));
    let has_file = |substring: &str| {
        list_files(&node.resolve_path("out")).iter().any(|path| path.contains(substring))
    };
    wait_for("index.json to be exported", || has_file("index.json"));
    std::fs::write(node.resolve_path("out/hot/categories/mine.json"), "").unwrap();
    db.hide_article(1);
    node.invalidate_articles(&[1]);
    wait_for("the category's files to be deleted", || !has_file("/odd-"));
    assert!(!read_export_file(&node, "index.json").contains("odd") && has_file("old/top.json"));
    assert_eq!(node.reload_config(&settings).status, 204);
    wait_for("the board's files to be deleted", || !has_file("/old/"));
    assert!(has_file("mine.json") && has_file("hot/categories/even-"));
}

#[test]
fn failed_export_is_logged_and_retried_without_affecting_requests() {
    let (db, blocking_file) =
        (Database::create_sqlite().with_articles(2), tempfile::NamedTempFile::new().unwrap());
    let directory = blocking_file.path().join("out");
    let node = Node::start(
        &Settings::new(&db).set("export.url", format!("file://{}", directory.display())),
    );
    node.wait_for_status("export", "down");
    assert_contains_all(&node.process.read_log(), &["The export is failing"]);
    node.refresh_lists();
    std::fs::remove_file(blocking_file.path()).unwrap();
    node.wait_for_status("export", "up");
    assert_eq!(
        std::fs::read_to_string(directory.join("hot/top.json")).unwrap(),
        node.get("/ranking").text()
    );
    std::fs::remove_dir_all(blocking_file.path()).unwrap();
}

#[test]
fn restarted_node_does_not_overwrite_newer_export_with_its_disk_snapshot() {
    let (db, proxy) = (
        Database::create_mysql().with_articles(2),
        FaultProxy::start(MysqlServer::get_shared().port),
    );
    let settings = Settings::new(&db).set("database.url", db.url_with_port(proxy.port));
    let mut node =
        Node::start(&settings.set("export.url", "file://out").set("ranking.snapshot_dir", "data"));
    wait_for("index.json to be exported", || !read_export_file(&node, "index.json").is_empty());
    node.stop();
    std::fs::write(node.resolve_path("out/hot/top.json"), "newer").unwrap();
    proxy.disconnect();
    node.restart();
    node.get("/ranking").json();
    let get_last_error_time = || node.get_status()["last_error"]["at"].clone();
    node.wait_for_status("mysql", "down");
    let first_error_time = get_last_error_time();
    wait_for("the next failed scan, at least a second later", || {
        get_last_error_time() != first_error_time
    });
    assert_eq!(read_export_file(&node, "hot/top.json"), "newer");
    proxy.restore();
    wait_for("the export after a successful scan", || {
        read_export_file(&node, "hot/top.json") != "newer"
    });
}

#[test]
fn disk_snapshot_stays_stale_and_unexported_after_a_takedown() {
    let db = Database::create_mysql().with_articles(4);
    let settings = settings_with_query_delay(&db).set("export.url", "file://out");
    let mut node = Node::start(&settings.set("ranking.snapshot_dir", "data"));
    wait_for("index.json to be exported", || !read_export_file(&node, "index.json").is_empty());
    node.stop();
    std::fs::write(node.resolve_path("out/hot/top.json"), "newer").unwrap();
    set_query_delay(&db, 60);
    node.restart();
    wait_for_sleeping_query(&db);
    db.hide_article(4);
    node.invalidate_articles(&[4]);
    node.wait_for_ids("", &["3"]);
    assert_eq!(node.get("/ranking").status_and_cache_tier(), (200, "stale"));
    assert_eq!(read_export_file(&node, "hot/top.json"), "newer");
}
