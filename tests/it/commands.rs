//! The `demo`, `migrate`, `seed`, `check` and `explain` subcommands, and database authentication.

use std::process::Command;

use crate::support::{
    ARTICLES_QUERY, Database, HttpClient, MysqlServer, Node, PASSWORD, Process, Settings,
    assert_contains_all, find_free_port, run_cli, wait_for,
};

#[test]
fn demo_serves_a_changing_list_and_removes_its_temporary_files() {
    let (directory, log_directory, client) = (
        tempfile::tempdir().unwrap(),
        tempfile::tempdir().unwrap(),
        HttpClient::new(find_free_port()),
    );
    let mut command = Command::new(env!("CARGO_BIN_EXE_hotlist"));
    command
        .args(["demo", "--listen", &format!("127.0.0.1:{}", client.port)])
        .current_dir(&directory)
        .env("TMPDIR", directory.path());
    let mut demo = Process::spawn(&mut command, &log_directory.path().join("demo.log"));
    demo.wait_until_ready("the demo to be ready", || {
        client.send_request("GET", "/readyz", &[], "").is_ok_and(|response| response.status == 200)
    });
    let initial_ids = client.get("/ranking", &[]).parse_ids();
    assert_eq!(initial_ids.len(), 100);
    wait_for("the list to change", || client.get("/ranking", &[]).parse_ids() != initial_ids);
    assert_contains_all(&demo.read_log(), &[&client.build_url("/")]);
    demo.send_signal("INT");
    assert!(demo.wait_for_exit().success());
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn migrate_and_seed_do_not_modify_existing_tables_or_rows() {
    for db in Database::create_on_each_backend() {
        let settings = Settings::for_root_user(&db);
        run_cli(&["seed", "--articles", "5"], &settings).assert_failure(&["hotlist migrate"]);
        db.execute("CREATE TABLE interactives (mine INT)");
        run_cli(&["migrate"], &settings).assert_failure(&["`interactives`", "Nothing was changed"]);
        assert!(db.try_execute("SELECT 1 FROM articles").is_err());
        db.execute("DROP TABLE interactives");

        let db = db.with_seed_data(1500);
        assert_contains_all(&run_cli(&["migrate"], &settings).assert_success(), &["already"]);
        run_cli(&["seed", "--articles", "5"], &settings).assert_failure(&["holds rows"]);
        run_cli(&["seed", "--articles", "5", "--if-empty"], &settings).assert_success();
        assert_eq!(
            db.query_column("SELECT COUNT(*) FROM articles a JOIN interactives ON biz_id = a.id"),
            ["1500"]
        );
    }
}

#[test]
fn invalid_database_url_fails_startup_without_leaking_the_password() {
    let db = Database::create_mysql().with_schema();
    let settings_with_url = |url: String| Settings::new(&db).set("database.url", url);
    run_cli(&["serve"], &settings_with_url(db.url().replace(PASSWORD, &format!("{PASSWORD}x"))))
        .assert_failure(&["database.url", "Access denied"]);
    run_cli(&["serve"], &settings_with_url(db.url() + "x"))
        .assert_failure(&["database.url", "Unknown database"]);
    run_cli(&["serve"], &settings_with_url("sqlite://missing.db".into()))
        .assert_failure(&["database.url", "missing.db"]);
    let port = find_free_port();
    run_cli(&["check"], &settings_with_url(db.url_with_port(port)))
        .assert_failure(&[&format!("127.0.0.1:{port}"), "refused"]);
}

#[test]
fn default_authentication_works_with_and_without_tls() {
    let db = Database::create_mysql().with_articles(1);
    let ca_path = MysqlServer::get_shared().directory.path().join("ca.pem");
    let verify_identity_options = format!("ssl-mode=verify_identity&ssl-ca={}", ca_path.display());
    for (user, tls_requirement, options) in [
        ("plain", "NONE", "ssl-mode=disabled"),
        ("any_tls", "SSL", "sslmode=REQUIRED"),
        ("checked", "SSL", &verify_identity_options),
    ] {
        // A new account is not in MySQL's authentication cache, which forces the full handshake.
        db.execute(&format!(
            "CREATE USER {user} IDENTIFIED BY 'p@ss/w#rd' REQUIRE {tls_requirement};
             GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}"
        ));
        let url =
            db.url().replace(&format!("hotlist:{PASSWORD}"), &format!("{user}:p@ss%2Fw%23rd"));
        let node = Node::start(
            &Settings::new(&db).set("database.url", format!("{url}?{options}")).with_binlog(),
        );
        assert_eq!(
            (node.get_ids(""), &node.get_status()["binlog"]),
            (vec!["1".into()], &"following".into())
        );
    }
    let settings_without_ca =
        Settings::new(&db).set("database.url", db.url() + "?ssl-mode=verify_ca");
    run_cli(&["check"], &settings_without_ca).assert_failure(&["certificate"]);
}

#[test]
fn check_reports_no_warnings_for_a_valid_config() {
    for db in Database::create_on_each_backend() {
        let db = db.with_seed_data(2000);
        let report = run_cli(&["check"], &Settings::new(&db).set("boards.hot.window", "1d"))
            .assert_success();
        assert_contains_all(
            &report,
            &[
                "Board hot: 100 articles",
                "\"abstract\":",
                "rows from",
                "newest article",
                "0 warnings",
            ],
        );
    }
}

#[test]
fn check_reports_each_warning_with_its_config_line() {
    for db in Database::create_on_each_backend() {
        db.execute(
            "CREATE TABLE posts (id INT, title TEXT, at BIGINT, views TEXT);
             INSERT INTO posts VALUES (1, 'a\u{1b}[2J', 1700000000, '5'), (1, 'a', 1700000000, '5'), (77, 'b', 1700000000, 'n/a'),
                (88, 'c', 4000000000, '5'), (4, 'd', 1700000000, '-1')",
        );
        let config = format!(
            "[database]\nurl = '{}'\n[articles]\nquery = 'SELECT id, title, at AS published_at, views FROM posts'\n\
             [boards.all]\nscore = 'ln(views)'\nwindow = '50y'\n[boards.today]\nscore = '1'\nwindow = '1d'\n\
             [ranking]\ndefault_board = 'all'\n[redis]\nurl = 'redis://127.0.0.1:{}'",
            db.url(),
            find_free_port()
        );
        let settings =
            Settings::from_text(&config).set_env("HOTLIST__ARTICLES__CONTENT_FORMAT", "html");
        let report = run_cli(&["check"], &settings).assert_success();
        let expected_warnings = [
            "no `content` column",
            "cannot be read",
            "id 77: views is \"n/a\"",
            "1 row repeated",
            "1 future-dated row",
            "such as 88",
            "not finite",
            "board today is empty",
        ];
        assert_contains_all(&report, &expected_warnings);
        assert_contains_all(
            &report,
            &["a scan uses no index on `posts`", "an id lookup uses no index on `posts`"],
        );
        assert_contains_all(&report, &["config.toml:4\n", "config.toml:6\n", "config.toml:10\n"]);
        assert!(!report.contains('\u{1b}'));
    }
}

#[test]
fn explain_reports_the_rank_or_the_reason_for_exclusion() {
    let db = Database::create_sqlite().with_articles(10);
    db.insert_articles(&[
        (11, 5, -5, ""),
        (12, 5, 999, ""),
        (13, 13, 1, ""),
        (14, -1, 1, ""),
        (15, 0, 1, ""),
    ]);
    db.execute("UPDATE articles SET author = 'busy' WHERE id IN (9, 10); UPDATE interactives SET like_cnt = 'many' WHERE biz_id = 15");
    let settings = (Settings::new(&db)
        .with_query(ARTICLES_QUERY)
        .set("boards.hot.score", "sqrt(likes) * 2")
        .set("boards.hot.size", 4))
    .set("boards.hot.window", "7d")
    .set("boards.hot.where", "likes <> 13")
    .set("boards.hot.per_author", 1);
    let cases: [(&str, &[&str]); 9] = [
        (
            "8",
            &[
                "Title 8",
                "rank 2 of 4",
                "sqrt(likes)",
                "2.82843",
                "5.65685",
                "rank 1 with likes at 11 (now 8)",
                "In even: rank 2",
            ],
        ),
        ("2", &["rank would be 9", "`size` is 4", "likes at 7"]),
        ("9", &["`per_author` is 1", "In odd: rank 1"]),
        ("11", &["5.0 h in the future"]),
        ("12", &["outside the `window`"]),
        ("13", &["`where`: likes <> 13"]),
        ("14", &["not finite", "NaN"]),
        ("15", &["skipped", "likes is \"many\""]),
        ("08", &["does not return it"]),
    ];
    for (id, expected_substrings) in cases {
        assert_contains_all(
            &run_cli(&["explain", id], &settings).assert_success(),
            expected_substrings,
        );
    }
    run_cli(&["explain", "1", "--board", "cold"], &settings).assert_failure(&["--board", "hot"]);
}
