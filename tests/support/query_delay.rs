//! Delays a node's MySQL queries on demand, so that a test can act while a scan is in progress.

use super::database::Database;
use super::node::Node;
use super::settings::{ARTICLES_QUERY, Settings};
use super::wait::wait_for;

/// Returns settings with a list size of 2 and a query that calls `SLEEP(read_cnt)` for each row.
///
/// Also inserts article 1000, unless it exists. It ranks last, and [`set_query_delay`] sets its
/// `read_cnt`, so the delay affects scans and lookups of that id but no other lookup.
pub fn settings_with_query_delay(db: &Database) -> Settings {
    let _ = db.try_execute(
        "INSERT INTO articles (id, status, published_at) VALUES (1000, 2, 1);
        INSERT INTO interactives (biz_id, like_cnt) VALUES (1000, -1)",
    );
    let query = ARTICLES_QUERY.replace("AS likes", "+ SLEEP(COALESCE(i.read_cnt, 0)) AS likes");
    Settings::new(db).set("articles.query", query).set("boards.hot.size", 2)
}

/// Sets how long a node with [`settings_with_query_delay`] takes to read article 1000.
pub fn set_query_delay(db: &Database, delay_seconds: u32) {
    db.execute(&format!("UPDATE interactives SET read_cnt = {delay_seconds} WHERE biz_id = 1000"));
}

/// Waits until a query on `db` is blocked in `SLEEP()`.
pub fn wait_for_sleeping_query(db: &Database) {
    let sql = format!(
        "SELECT id FROM information_schema.processlist WHERE db = '{}' AND state = 'User sleep'",
        db.name()
    );
    wait_for("a query to block in SLEEP()", || !db.query_column(&sql).is_empty());
}

/// Requests a scan that is delayed by `delay_seconds`, and returns once it is running. By then the
/// scan has its read view, so it does not see later writes.
pub fn start_slow_scan(db: &Database, node: &Node, delay_seconds: u32) {
    set_query_delay(db, delay_seconds);
    assert_eq!(node.post("/refresh", "").status, 202);
    wait_for_sleeping_query(db);
}
