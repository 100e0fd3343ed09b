//! Which articles a list contains and in which order, on MySQL and on SQLite.

use serde_json::json;

use crate::support::{
    ARTICLES_QUERY, Database, HOUR, Node, Settings, assert_contains_all, run_cli, unix_time_millis,
    wait_for,
};

const DEFAULT_FORMULA: &str = "max(likes, 0) / (age_hours + 2)^1.5";

/// Runs `test` on MySQL and then on SQLite, with empty reference tables and cards enabled.
fn run_on_each_backend(test: impl Fn(&Database, Settings)) {
    for db in Database::create_on_each_backend() {
        let db = db.with_schema();
        test(&db, Settings::new(&db).with_cards());
    }
}

#[test]
fn lists_equal_the_equivalent_sql_order_by() {
    let db = Database::create_mysql().with_seed_data(3000);
    let node = Node::start(
        &Settings::new(&db).set("boards.hot.score", DEFAULT_FORMULA).set("boards.hot.window", "3d"),
    );
    for (query, condition) in [("", "TRUE"), ("category=tech", "category = 'tech'")] {
        let response = node.get(&format!("/ranking?{query}"));
        let age = format!("({} - published_at) / 36e5", response.parse_generated_at());
        let order = format!("likes / POW({age} + 2, 1.5) DESC, published_at DESC, id DESC");
        let expected = db.query_column(&format!("SELECT id FROM ({ARTICLES_QUERY}) q WHERE {condition} AND {age} <= 72 ORDER BY {order} LIMIT 100"));
        assert!(expected.len() > 50);
        assert_eq!(response.parse_ids(), expected);
    }
}

#[test]
fn hidden_and_future_articles_are_excluded_and_older_ones_decay() {
    run_on_each_backend(|db, settings| {
        db.insert_articles(&[
            (1, 0, 1, "a"),
            (2, 0, 50, "a"),
            (3, 999, -24, "later"),
            (4, 999, 1, "a"),
            (5, 9, 1, "a"),
            (6, 99, 9000, "a"),
        ]);
        db.hide_article(4);
        let node = Node::start(&settings.set("boards.hot.score", DEFAULT_FORMULA));
        assert_eq!(node.get_ids(""), ["5", "6", "1", "2"]);
        assert_eq!(
            node.get("/boards").json()["boards"][0]["categories"],
            json!([{"name": "a", "total": 4}])
        );
        assert_eq!(
            [3, 4, 5].map(|id| node.get(&format!("/articles/{id}")).status),
            [404, 404, 200]
        );
    });
}

#[test]
fn non_finite_score_excludes_the_article_from_that_board_only() {
    run_on_each_backend(|db, settings| {
        db.insert_articles(&[(1, -5, 1, ""), (2, 10, 1, ""), (3, 0, 1, "")]);
        let settings =
            settings.set("boards.log.score", "log10(likes)").set("ranking.default_board", "hot");
        let node = Node::start(&settings);
        assert_eq!(node.get_ids("board=log"), ["2"]);
        assert_eq!(node.get_ids(""), ["2", "3", "1"]);
        wait_for("the not_finite_rows metric to be 2", || {
            node.get_metric("not_finite_rows") == 2.0
        });
    });
}

#[test]
fn ties_are_ordered_by_descending_id_and_pages_neither_repeat_nor_skip() {
    run_on_each_backend(|db, settings| {
        db.insert_articles(&(1..=300).map(|id| (id, 5, 1, "")).collect::<Vec<_>>());
        let node = Node::start(&settings.set("boards.hot.size", 250));
        let paged_ids =
            (0..40).flat_map(|page| node.get_ids(&format!("limit=7&offset={}", page * 7)));
        assert!(paged_ids.eq((51..=300).rev().map(|id| id.to_string())));
    });
}

#[test]
fn pinned_articles_bypass_window_and_per_author_but_not_where() {
    run_on_each_backend(|db, settings| {
        db.insert_articles(&[
            (1, 1, 720, ""),
            (2, 2, 720, ""),
            (3, 0, 1, ""),
            (4, 50, 1, ""),
            (5, 40, 1, ""),
            (6, 99, 720, ""),
        ]);
        db.execute("UPDATE articles SET author = 'same'; UPDATE interactives SET read_cnt = 4 - biz_id WHERE biz_id <= 3");
        let settings = (settings.with_query(&ARTICLES_QUERY.replace("AS views", "AS pin")))
            .set("boards.hot.window", "7d")
            .set("boards.hot.per_author", 1)
            .set("boards.hot.where", "likes > 0 -- no silent ones");
        assert_eq!(Node::start(&settings).get_ids(""), ["1", "2", "4"]);
    });
}

#[test]
fn per_author_limits_the_articles_of_one_author_in_each_list() {
    run_on_each_backend(|db, settings| {
        db.insert_articles(&(1..=70).map(|id| (id, id, 1, "a")).collect::<Vec<_>>());
        db.execute("UPDATE articles SET author = 'busy' WHERE id > 20");
        let node =
            Node::start(&settings.set("boards.hot.per_author", 2).set("boards.hot.size", 10));
        for query in ["", "category=a"] {
            assert_eq!(
                node.get_ids(query),
                ["70", "69", "20", "19", "18", "17", "16", "15", "14", "13"]
            );
        }
    });
}

#[test]
fn rows_with_the_same_id_are_one_article_ranked_by_its_highest_score() {
    for db in Database::create_on_each_backend() {
        let db = db.with_articles(2);
        db.execute("CREATE TABLE tags (post INT, tag TEXT, weight INT);
            INSERT INTO tags VALUES (1, 'b', 9), (1, 'a', 1), (1, 'a', 2), (2, 'a', 5), (2, 'A', 5), (2, '', 5)");
        let query = "SELECT id, title, published_at, tag AS category, weight FROM articles JOIN tags ON post = id";
        let settings = Settings::new(&db)
            .with_query(query)
            .set("boards.hot.score", "weight")
            .set("articles.fields", ["weight"]);
        let node = Node::start(&settings);
        let overall_items = node.get("/ranking").parse_items();
        assert_eq!(
            (overall_items.len(), &overall_items[0]["weight"], &overall_items[0]["categories"]),
            (2, &json!(9), &json!(["a", "b"]))
        );
        assert_eq!(overall_items[1]["categories"], json!(["A", "a"]));
        assert_eq!(
            [node.get_ids("category=a"), node.get_ids("category=b"), node.get_ids("category=A")],
            [vec!["2", "1"], vec!["1"], vec!["2"]]
        );
        assert_eq!(node.get("/ranking?category=a").parse_items()[1]["weight"], 2);
    }
}

#[test]
fn one_scan_applies_the_window_and_condition_of_each_board() {
    run_on_each_backend(|db, settings| {
        db.insert_articles(&[(1, 40, 8760, ""), (2, 0, 1, ""), (3, 5, 30, ""), (4, 0, 8760, "")]);
        let settings =
            (settings.set("boards.hot.where", "likes > 0").set("ranking.default_board", "hot"))
                .set("boards.day.score", "published_at")
                .set("boards.day.window", "1d")
                .set("boards.none.score", "likes")
                .set("boards.none.window", "1s");
        let node = Node::start(&settings);
        assert_eq!(
            [node.get_ids(""), node.get_ids("board=day"), node.get_ids("board=none")],
            [vec!["1", "3"], vec!["2"], vec![]]
        );
        wait_for("the scan to read 3 rows, excluding article 4", || {
            node.get_metric("scanned_rows") == 3.0
        });
    });
}

#[test]
fn query_may_contain_comments_ctes_unions_and_mixed_case() {
    run_on_each_backend(|db, settings| {
        db.insert_articles(&[(1, 1, 1, ""), (2, 2, 1, ""), (3, 3, 1, "")]);
        let query = "/* it's; hot */ with `odd` AS (select * from articles where title <> 'a;b?' and id <> 2)\r\n\
            select ID, Title, PUBLISHED_AT, id * 2 AS `Total Likes` from `odd` -- don't (\r\n\
            union all select id, title, published_at, count(*) from articles where id = 2 group by id, title, published_at\r\n\
            order by 1 ;; -- done";
        let settings = settings
            .with_query(query)
            .set("boards.hot.score", "`total likes`")
            .set("articles.fields", ["total likes"]);
        let response = Node::start(&settings.set("boards.hot.window", "1d")).get("/ranking");
        assert_eq!(response.parse_ids(), ["3", "1", "2"]);
        assert_eq!(response.parse_items()[0]["total likes"], 6);
    });
}

#[test]
fn nondeterministic_formula_input_still_produces_a_full_list() {
    let db = Database::create_mysql().with_seed_data(2000);
    let settings = Settings::new(&db)
        .with_query("SELECT id, title, published_at, RAND() AS likes FROM articles");
    assert_eq!(Node::start(&settings.set("boards.hot.size", 5)).get_ids("").len(), 5);
}

#[test]
fn failed_scan_keeps_the_previous_list_and_the_schedule() {
    for db in Database::create_on_each_backend() {
        let db = db.with_articles(2);
        let node = Node::start(&Settings::new(&db).with_scan_every_second());
        db.execute("ALTER TABLE interactives RENAME TO away");
        wait_for("two failed scans", || node.get_scan_count("failed") >= 2.0);
        assert_eq!(node.get_ids(""), ["2", "1"]);
        assert_contains_all(
            node.get_status()["last_error"]["message"].as_str().unwrap(),
            &["interactives"],
        );
        db.execute("UPDATE away SET like_cnt = 9 WHERE biz_id = 1; ALTER TABLE away RENAME TO interactives");
        node.wait_for_ids("", &["1", "2"]);
    }
}

#[test]
fn query_is_read_only_and_is_cancelled_on_the_server_after_the_timeout() {
    let db = Database::create_mysql().with_articles(2);
    db.execute("CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM interactives; RETURN 1; END");
    let writing_query_settings = Settings::for_root_user(&db)
        .with_query("SELECT id, title, published_at, wipe() AS likes FROM articles");
    run_cli(&["check"], &writing_query_settings).assert_failure(&["articles.query", "READ ONLY"]);
    assert_eq!(db.query_column("SELECT COUNT(*) FROM interactives"), ["2"]);

    let endless_query =
        "SELECT id, title, published_at, BENCHMARK(1e12, MD5(title)) AS likes FROM articles";
    run_cli(
        &["check"],
        &Settings::new(&db).with_query(endless_query).set("database.timeout", "1s"),
    )
    .assert_failure(&["timed out after 1s"]);
    let list_connections_sql = format!(
        "SELECT id FROM information_schema.processlist WHERE db = '{}' AND user = 'hotlist'",
        db.name()
    );
    wait_for("the server to cancel the query", || {
        db.query_column(&list_connections_sql).is_empty()
    });

    let endless_query = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) \
        SELECT max(id) AS id, '' AS title, 1 AS published_at, 1 AS likes FROM n";
    let sqlite = Database::create_sqlite().with_schema();
    run_cli(
        &["check"],
        &Settings::new(&sqlite).with_query(endless_query).set("database.timeout", "300ms"),
    )
    .assert_failure(&["300ms"]);
}

#[test]
fn exceeding_the_category_limit_fails_check_and_omits_the_smallest_categories() {
    let db = Database::create_sqlite().with_schema();
    db.execute(&format!(
        "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 2001)
         INSERT INTO articles (id, category, status, published_at) SELECT id, 'c' || (id / 2), 2, {} FROM n",
        unix_time_millis() - HOUR
    ));
    let settings = Settings::new(&db).set("boards.hot.size", 2);
    run_cli(&["check"], &settings).assert_failure(&["1000 categories"]);
    let node = Node::start(&settings);
    assert_eq!(
        node.get("/boards").json()["boards"][0]["categories"].as_array().unwrap().len(),
        1000
    );
    assert_eq!(
        [node.get_ids("category=c0"), node.get_ids("category=c1")],
        [vec![], vec!["3", "2"]]
    );
    node.wait_for_log("smallest categories");
}
