//! The snapshot file in `ranking.snapshot_dir`: recovery after a crash, corruption and disk errors.

use std::path::{Path, PathBuf};

use crate::support::{Database, FaultProxy, MysqlServer, Node, Settings, wait_for};

/// Starts a node that saves snapshots in its `data` directory and reaches MySQL through the
/// returned proxy. After the proxy is disconnected, a restarted node can load lists only from disk.
fn start_node_with_snapshot_dir(db: &Database) -> (Node, FaultProxy) {
    let proxy = FaultProxy::start(MysqlServer::get_shared().port);
    let settings = Settings::new(db)
        .set("database.url", db.url_with_port(proxy.port))
        .set("ranking.snapshot_dir", "data");
    (Node::start(&settings), proxy)
}

/// Returns the path of the node's snapshot file. A path with an extension takes precedence, because
/// one test leaves a renamed copy without an extension in the same directory.
fn find_snapshot_file(node: &Node) -> PathBuf {
    let paths = node.resolve_path("data").read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.max_by_key(|path| path.extension().is_some()).unwrap()
}

/// Hides article `id`, invalidates it, and waits until the node has removed it from its list.
fn take_down_article(db: &Database, node: &Node, id: i64) {
    db.hide_article(id);
    node.invalidate_articles(&[id]);
    wait_for("the hidden article to leave the list", || {
        !node.get_ids("").contains(&id.to_string())
    });
}

#[test]
fn killed_node_restores_the_last_served_list_from_disk() {
    let db = Database::create_mysql().with_articles(4);
    let (mut node, proxy) = start_node_with_snapshot_dir(&db);
    take_down_article(&db, &node, 4);
    node.refresh_lists();
    take_down_article(&db, &node, 3);
    let last_served_body = node.get("/ranking").text();
    node.process.kill();
    proxy.disconnect();
    node.restart();
    assert_eq!(node.get("/ranking").text(), last_served_body);
}

#[test]
fn snapshot_file_is_rewritten_after_external_rename_truncation_or_deletion() {
    let modifications: [fn(&Path); 3] = [
        |file| std::fs::rename(file, file.with_extension("")).unwrap(),
        |file| std::fs::write(file, "").unwrap(),
        |file| std::fs::remove_file(file).unwrap(),
    ];
    for modify_file in modifications {
        let db = Database::create_mysql().with_articles(3);
        let (mut node, proxy) = start_node_with_snapshot_dir(&db);
        node.refresh_lists();
        modify_file(&find_snapshot_file(&node));
        take_down_article(&db, &node, 3);
        node.refresh_lists();
        node.process.kill();
        proxy.disconnect();
        node.restart();
        assert_eq!(node.get_ids(""), ["2", "1"]);
    }
}

#[test]
fn only_the_active_config_generation_writes_the_snapshot_during_reload() {
    let db = Database::create_mysql().with_articles(3);
    let settings = Settings::new(&db).set("ranking.snapshot_dir", "data");
    let node = Node::start(&settings);
    let wrong_password_url =
        db.url_with_port(MysqlServer::get_shared().port).replacen('@', "x@", 1);
    for (new_settings, expected_status) in
        [(settings.clone().set("database.url", wrong_password_url), 400), (settings, 204)]
    {
        node.refresh_lists();
        let previous_contents = std::fs::read(find_snapshot_file(&node)).unwrap();
        assert_eq!(node.reload_config(&new_settings).status, expected_status);
        // A write by the discarded generation at its shutdown would have replaced this prefix.
        assert!(std::fs::read(find_snapshot_file(&node)).unwrap().starts_with(&previous_contents));
    }
}

#[test]
fn truncated_write_falls_back_to_the_previous_version() {
    let db = Database::create_mysql().with_articles(4);
    let (mut node, proxy) = start_node_with_snapshot_dir(&db);
    take_down_article(&db, &node, 4);
    take_down_article(&db, &node, 3);
    node.process.kill();
    proxy.disconnect();
    let contents = std::fs::read(find_snapshot_file(&node)).unwrap();
    std::fs::write(find_snapshot_file(&node), &contents[..contents.len() - 10]).unwrap();
    node.restart();
    node.wait_for_log("damaged end");
    assert_eq!(node.get_ids(""), ["3", "2", "1"]);
}

#[test]
fn corrupt_snapshot_is_logged_and_ignored() {
    let db = Database::create_mysql().with_articles(2);
    let (mut node, proxy) = start_node_with_snapshot_dir(&db);
    node.refresh_lists();
    node.stop();
    proxy.disconnect();
    let valid = std::fs::read_to_string(find_snapshot_file(&node)).unwrap();
    for corrupt in [&valid[..valid.len() / 2], &valid.replace("Title 1", "Title 7"), ""] {
        std::fs::write(find_snapshot_file(&node), corrupt).unwrap();
        node.restart();
        node.wait_for_log("damaged snapshot");
        assert_eq!(node.get("/readyz").status, 503);
    }
}

#[test]
fn disk_error_is_reported_and_writes_resume_after_recovery() {
    let db = Database::create_mysql().with_articles(3);
    let (mut node, proxy) = start_node_with_snapshot_dir(&db);
    let directory = node.resolve_path("data");
    std::fs::remove_dir_all(&directory).unwrap();
    std::fs::write(&directory, "not a directory").unwrap();
    take_down_article(&db, &node, 3);
    node.wait_for_status("disk", "down");
    std::fs::remove_file(&directory).unwrap();
    node.refresh_lists();
    node.wait_for_status("disk", "up");
    node.process.kill();
    proxy.disconnect();
    node.restart();
    assert_eq!(node.get_ids(""), ["2", "1"]);
}

#[test]
fn snapshot_file_is_compacted() {
    let db = Database::create_sqlite().with_seed_data(2000);
    let settings = Settings::new(&db).set("boards.hot.size", 1000);
    let node = Node::start(&settings.set("ranking.snapshot_dir", "data"));
    let mut previous_size = 0;
    wait_for("the snapshot file to shrink", || {
        node.refresh_lists();
        let size = find_snapshot_file(&node).metadata().unwrap().len();
        size < std::mem::replace(&mut previous_size, size)
    });
}
