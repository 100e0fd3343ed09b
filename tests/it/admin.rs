//! The admin API: authentication, `/status`, `/metrics` and request validation.

use serde_json::{Value, json};

use crate::support::{ADMIN_TOKEN, Database, Node, Settings};

#[test]
fn admin_token_is_required_for_every_route_except_metrics() {
    let db = Database::create_sqlite().with_articles(1);
    let node = Node::start(&Settings::new(&db));
    for authorization in
        ["", "Bearer wrong", &format!("Bearer {ADMIN_TOKEN}x"), &format!("Basic {ADMIN_TOKEN}")]
    {
        for (method, path) in
            [("GET", "/status"), ("POST", "/refresh"), ("POST", "/invalidate"), ("POST", "/reload")]
        {
            node.admin
                .send_request(method, path, &[("authorization", authorization)], "")
                .unwrap()
                .assert_error(401, "admin.token");
        }
    }
    assert_eq!(
        node.admin.get("/status", &[("authorization", &format!("bearer  {ADMIN_TOKEN}"))]).status,
        200
    );
    assert_eq!(node.admin.get("/metrics", &[]).status, 200);

    assert_eq!(node.reload_config(&Settings::new(&db).unset("admin.token")).status, 204);
    node.post("/refresh", "").assert_error(403, "admin.token");
    assert_eq!(node.admin.get("/status", &[]).json()["role"], "solo");
}

#[test]
fn metrics_and_status_report_requests_and_component_states() {
    let db = Database::create_mysql().with_articles(3);
    let node = Node::start(&Settings::new(&db).with_cards());
    for path in ["/ranking", "/ranking", "/articles/2", "/articles/1", "/articles/2", "/articles/9"]
    {
        node.get(path);
    }
    assert_eq!(node.get_metric("answers_total{route=\"/ranking\",cache=\"local\"}"), 2.0);
    assert_eq!(node.get_metric("answers_total{route=\"/articles/{id}\",cache=\"local\"}"), 1.0);
    assert!(node.get_metric("board_age_seconds{board=\"hot\"}") < 60.0);
    assert!(
        node.get_metric("mysql_queries_total") > 0.0 && node.get_metric("mysql_connections") > 0.0
    );
    assert_eq!(node.get_metric("breaker_open"), 0.0);
    let status = node.get_status();
    assert_eq!(status["hot_keys"], json!([{"id": "2", "hits": 2}, {"id": "1", "hits": 1}]));
    assert_eq!([&status["mysql"], &status["redis"], &status["binlog"]], ["up", "off", "off"]);
    assert_eq!(status["last_error"], Value::Null);
}

#[test]
fn invalidate_rejects_invalid_body_and_names_the_violated_limit() {
    let db = Database::create_sqlite().with_articles(1);
    let node = Node::start(&Settings::new(&db));
    for body in ["", "[[1]]", "{\"ids\": 1}", "{\"id\": [1]}", "{\"ids\": [1]} x"] {
        node.post("/invalidate", body).assert_error(400, "{\"ids\": [\"42\", 43]}");
    }
    for id in [json!(1.5), json!(null), json!(""), json!([1]), json!("x".repeat(256))] {
        node.post("/invalidate", &json!({"ids": [1, id]}).to_string())
            .assert_error(400, "ids[1] must be a whole number or a string, of 1 to 255 bytes");
    }
    node.post("/invalidate", &json!({"ids": vec![1; 1001]}).to_string())
        .assert_error(400, "limit of 1000");
    node.post("/invalidate", &" ".repeat(1024 * 1024 + 1)).assert_error(413, "1 MB");
    for body in
        ["{\"ids\": []}", "\u{feff} {\"ids\": [\"a\", 123456789012345678901234567890 ]}\r\n"]
    {
        assert_eq!(node.post("/invalidate", body).status, 202);
    }
    node.invalidate_articles(&[7; 1000]);
}
