//! How each SQL column type is decoded as an id, a formula input, a field, a category or a date.

use serde_json::{Value, json};

use crate::support::{
    Database, MysqlServer, Node, Settings, assert_contains_all, run_cli, unix_time_millis,
};

/// Creates or replaces table `t`, with one row for each SQL literal in `values`. Column `n` is the
/// row number, starting at 1, and column `v` has the type `column_type` and contains the value.
fn create_table(db: &Database, column_type: &str, values: &[&str]) {
    let rows: Vec<_> = values
        .iter()
        .zip(1..)
        .map(|(value, row_number)| format!("({row_number}, {value})"))
        .collect();
    let disable_strict_mode =
        if matches!(db, Database::MySql { .. }) { "SET sql_mode = '';" } else { "" };
    db.execute(&format!(
        "{disable_strict_mode} DROP TABLE IF EXISTS t; CREATE TABLE t (n INT, v {column_type}); INSERT INTO t VALUES {}",
        rows.join(",")
    ));
}

/// Returns settings that select `columns` from table `t`, rank by `formula` and expose the score.
fn build_settings(db: &Database, columns: &str, formula: &str) -> Settings {
    let settings = Settings::new(db).with_query(&format!("SELECT 'x' AS title, {columns} FROM t"));
    settings.set("boards.hot.score", formula).set("boards.hot.show_score", true)
}

/// Returns a JSON array with the value of `key` for each item in `/ranking`, sorted by id as text.
fn get_values_in_id_order(node: &Node, key: &str) -> Value {
    let mut items = node.get("/ranking").parse_items();
    items.sort_by_key(|item| item["id"].to_string());
    items.iter().map(|item| item[key].clone()).collect()
}

#[test]
fn ids_match_exactly_in_lists_and_card_lookups() {
    let (mysql, sqlite) = (Database::create_mysql(), Database::create_sqlite());
    let long_decimal = "123456789012345678901234567890";
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    let cases: &[(&Database, &str, &[&str], &[&str])] = &[
        (
            &mysql,
            "BIGINT UNSIGNED",
            &["18446744073709551615", "18446744073709551614", "9007199254740993", "10", "9", "0"],
            &["9007199254740992", "-1", "18446744073709551616", "09", "9abc", "abc"],
        ),
        (&mysql, "TINYINT(1)", &["100", "9", "-2", "-10"], &["200", "9.0", "+9", "9 "]),
        (&mysql, "TINYINT(1) UNSIGNED", &["200", "1"], &["-56"]),
        (&mysql, "MEDIUMINT(8) UNSIGNED ZEROFILL", &["16777215", "42"], &["00000042"]),
        (
            &mysql,
            "DECIMAL(32, 2)",
            &[long_decimal, "10", "9"],
            &["123456789012345678901234567891", "9.00"],
        ),
        (&mysql, "DOUBLE", &["10", "9"], &["9.0"]),
        (
            &mysql,
            "VARCHAR(30) CHARSET latin1",
            &["é", "b/c", "a\"}", "9", "10"],
            &["É", "e", "B/C", "9 ", "😀", "'", "\\"],
        ),
        (&mysql, "CHAR(24) CHARSET utf8mb3 COLLATE utf8mb3_unicode_ci", &["中", "a"], &["A", "😀"]),
        (&mysql, "VARCHAR(9) COLLATE utf8mb4_bin", &["😀", "a", "A"], &["😁"]),
        (&mysql, "VARBINARY(9)", &["é", "a"], &["A"]),
        (&mysql, "ENUM('a', 'b')", &["b", "a"], &["1"]),
        (
            &mysql,
            if MysqlServer::is_mariadb() { "UUID" } else { "CHAR(36)" },
            &[uuid],
            &["nonsense", "😀"],
        ),
        (&sqlite, "INTEGER", &["9007199254740993", "10", "9"], &["09", "9.0"]),
        (&sqlite, "TEXT COLLATE NOCASE", &["a", "9", "10"], &["A", "09", "'"]),
    ];
    for (db, column_type, descending_ids, unknown_ids) in cases {
        let literals: Vec<_> = descending_ids.iter().map(|id| format!("'{id}'")).collect();
        create_table(
            db,
            column_type,
            &literals.iter().map(String::as_str).chain(["NULL"]).collect::<Vec<_>>(),
        );
        let node = Node::start(
            &build_settings(db, "v AS id, 1700000000 AS published_at", "1").with_cards(),
        );
        assert_eq!(node.get_ids(""), *descending_ids, "{column_type}");
        let get_card = |id| {
            node.get(&format!(
                "/articles/{}",
                percent_encoding::utf8_percent_encode(id, percent_encoding::NON_ALPHANUMERIC)
            ))
        };
        descending_ids
            .iter()
            .for_each(|id| assert_eq!(get_card(id).json()["id"], *id, "{column_type}"));
        unknown_ids
            .iter()
            .for_each(|id| assert_eq!(get_card(id).status, 404, "{column_type}: {id}"));
    }
}

#[test]
fn formula_inputs_of_any_column_type_are_converted_to_numbers() {
    let (mysql, sqlite) = (Database::create_mysql(), Database::create_sqlite());
    let text_values: &[&str] =
        &["'9'", "'10'", "''", "NULL", "' 12 '", "'-1.5e1'", "'n/a'", "'NaN'", "'1,000'"];
    let parsed_text_values = json!([9.0, 10.0, 0.0, 0.0, 12.0, -15.0]);
    for (db, column_type, values, expected) in [
        (&mysql, "LONGTEXT", text_values, parsed_text_values.clone()),
        (&mysql, "VARBINARY(9)", text_values, parsed_text_values.clone()),
        (&sqlite, "TEXT", text_values, parsed_text_values.clone()),
        (&sqlite, "", &["1", "2.5", "'3'", "X'34'", "9e999"], json!([1.0, 2.5, 3.0, 4.0])),
        (&mysql, "TINYINT(1)", &["-5", "100"], json!([-5.0, 100.0])),
        (&mysql, "MEDIUMINT", &["-8388608"], json!([-8_388_608.0])),
        (&mysql, "BIGINT UNSIGNED", &["18446744073709551615"], json!([u64::MAX as f64])),
        (&mysql, "DECIMAL(9, 3) ZEROFILL", &["1.25", "NULL"], json!([1.25, 0.0])),
        (&mysql, "FLOAT", &["0.5"], json!([0.5])),
        (&mysql, "BIT(12)", &["b'100000001'"], json!([257.0])),
        (&mysql, "YEAR", &["2020"], json!([2020.0])),
        (&mysql, "ENUM('7', '8')", &["'8'"], json!([8.0])),
        (&mysql, "JSON", &["'42'"], json!([42.0])),
    ] {
        create_table(db, column_type, values);
        let node = Node::start(&build_settings(db, "n AS id, v, 1700000000 AS published_at", "v"));
        assert_eq!(get_values_in_id_order(&node, "score"), expected, "{column_type}");
    }
    create_table(&mysql, "INT UNSIGNED", &["1"]);
    let columns = "n AS id, 1700000000 AS published_at, v AS ups, (SELECT SUM(v * 3) FROM t) AS downs, NULL AS nothing";
    assert_eq!(
        get_values_in_id_order(
            &Node::start(&build_settings(&mysql, columns, "ups - downs + nothing")),
            "score"
        ),
        json!([-2.0])
    );
}

#[test]
fn fields_and_categories_preserve_column_values() {
    let db = Database::create_mysql();
    for (column_type, value, expected_field, expected_category) in [
        ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615", "18446744073709551615"),
        (
            "DECIMAL(30, 2)",
            "-1234567890123456789012.50",
            "-1234567890123456789012.50",
            "-1234567890123456789012.50",
        ),
        ("DECIMAL(5, 2) ZEROFILL", "0.5", "0.50", "0.50"),
        ("FLOAT", "1.1", "1.1", "1.1"),
        ("BIT(1)", "1", "1", "1"),
        ("VARCHAR(9) CHARSET latin1", "'café'", "\"café\"", "café"),
        ("TEXT CHARSET gbk", "'中文'", "\"中文\"", "中文"),
        ("VARCHAR(9) COLLATE utf8mb4_bin", "'😀'", "\"😀\"", "😀"),
        ("VARCHAR(9)", "'007'", "\"007\"", "007"),
        ("SET('a', 'b')", "'b,a'", "\"a,b\"", "a,b"),
        ("JSON", "'[1]'", "\"[1]\"", "[1]"),
        ("DATE", "'2020-02-29'", "\"2020-02-29\"", "2020-02-29"),
        ("TIME", "'-100:00:01'", "\"-100:00:01\"", "-100:00:01"),
        (
            "TIMESTAMP NULL",
            "'2020-01-01 08:00:00'",
            "\"2020-01-01T00:00:00Z\"",
            "2020-01-01 08:00:00",
        ),
    ] {
        create_table(&db, column_type, &[value, "NULL"]);
        let columns = "n AS id, v, v AS category, 'unseen' AS private, 1700000000 AS published_at";
        let node = Node::start(&build_settings(&db, columns, "-id").set("articles.fields", ["v"]));
        let body = node.get("/ranking").text();
        assert_contains_all(
            &body,
            &[
                &format!("[{}],\"v\":{expected_field}}}", json!(expected_category)),
                "[],\"v\":null}",
            ],
        );
        assert!(!body.contains("unseen"));
    }
}

#[test]
fn dates_of_any_column_type_give_the_same_instant_and_match_the_window() {
    let (mysql, sqlite) = (Database::create_mysql(), Database::create_sqlite());
    let unix_seconds = unix_time_millis() / 1000 - 3600;
    let utc = chrono::DateTime::from_timestamp(unix_seconds, 0).unwrap();
    let format_local_time = |offset_hours, format| {
        format!("'{}'", (utc + chrono::TimeDelta::hours(offset_hours)).format(format))
    };
    for (db, column_type, time_zone, value) in [
        (&mysql, "DATETIME", "Asia/Shanghai", format_local_time(8, "%F %T")),
        (&mysql, "DATETIME(6)", "UTC", format_local_time(0, "%F %T")),
        (&mysql, "DATETIME", "-11:00", format_local_time(-11, "%F %T")),
        (&mysql, "TIMESTAMP NULL", "America/Lima", format_local_time(8, "%F %T")),
        (&mysql, "INT UNSIGNED", "+08:00", unix_seconds.to_string()),
        (&mysql, "BIGINT", "+08:00", format!("{unix_seconds}000")),
        (&mysql, "DECIMAL(16, 6)", "UTC", unix_seconds.to_string()),
        (&sqlite, "INTEGER", "UTC", unix_seconds.to_string()),
        (&sqlite, "TEXT", "UTC", format!("'{unix_seconds}000'")),
        (&sqlite, "DATETIME", "-11:00", format_local_time(-11, "%F %T")),
        (&sqlite, "TEXT", "+08:00", format_local_time(0, "%FT%T.000Z")),
        (&sqlite, "", "+08:00", format_local_time(-11, "%F %T-11:00")),
    ] {
        let date_outside_window =
            if value.contains('-') { "'2001-01-01 00:00:00'" } else { "1000000000" };
        create_table(db, column_type, &[&value, date_outside_window, "NULL", "0"]);
        let settings = build_settings(db, "n AS id, v AS published_at", "age_hours")
            .set("articles.time_zone", time_zone);
        let node =
            Node::start(&settings.set("boards.hot.window", "2h").set_env("TZ", "Pacific/Auckland"));
        assert_eq!(
            get_values_in_id_order(&node, "published_at"),
            json!([utc]),
            "{column_type} {value}"
        );
        assert!((1.0..1.1).contains(&get_values_in_id_order(&node, "score")[0].as_f64().unwrap()));
    }
}

#[test]
fn dates_before_1970_at_dst_transitions_invalid_or_in_the_future_are_handled() {
    let db = Database::create_mysql();
    let settings = build_settings(&db, "n AS id, v AS published_at", "1")
        .set("articles.time_zone", "Europe/Berlin");
    let values = [
        "'1960-01-01 01:00'",
        "'2021-03-28 02:30'",
        "'2021-10-31 02:30'",
        "'2020-00-00'",
        "'2050-01-01'",
    ];
    create_table(&db, "DATETIME", &values);
    let expected = json!(["1960-01-01T00:00:00Z", "2021-03-28T01:30:00Z", "2021-10-31T00:30:00Z"]);
    assert_eq!(get_values_in_id_order(&Node::start(&settings), "published_at"), expected);
    create_table(&db, "DATE", &["'2020-07-02'", "'0000-00-00'"]);
    assert_eq!(
        get_values_in_id_order(&Node::start(&settings), "published_at"),
        json!(["2020-07-01T22:00:00Z"])
    );
}

#[test]
fn query_uses_the_server_default_time_zone_and_sql_mode() {
    let db = Database::create_mysql();
    create_table(&db, "INT", &["1"]);
    let columns = "n AS id, UTC_TIMESTAMP() AS published_at, TIMESTAMPDIFF(HOUR, UTC_TIMESTAMP(), NOW()) AS zone, 2 || 3 AS pipes";
    let node = Node::start(
        &build_settings(&db, columns, "zone * 10 + pipes").set("articles.time_zone", "UTC"),
    );
    assert_eq!(get_values_in_id_order(&node, "score"), json!([81.0]));
}

#[test]
fn ambiguous_or_missing_columns_fail_startup() {
    let db = Database::create_mysql();
    create_table(&db, "DATETIME", &["NOW()"]);
    let id_and_date_columns = "n AS id, 1 AS published_at";
    for (settings, expected_substrings) in [
        (build_settings(&db, "n AS id, v AS published_at", "1"), ["articles.time_zone", "+08:00"]),
        (build_settings(&db, "n AS id, 'today' AS published_at", "1"), ["published_at", "CAST("]),
        (
            build_settings(&db, &format!("{id_and_date_columns}, v"), "v"),
            ["`v` is a DATETIME", "UNIX_TIMESTAMP"],
        ),
        (
            build_settings(&db, &format!("{id_and_date_columns}, '' AS content"), "1")
                .unset("articles.content_format"),
            ["articles.content_format", "markdown"],
        ),
        (build_settings(&db, "n AS id", "1"), ["articles.query", "`published_at`"]),
        (
            build_settings(&db, id_and_date_columns, "1 + lieks"),
            ["boards.hot.score: at character 5", "`lieks`"],
        ),
        (
            build_settings(&db, &format!("{id_and_date_columns}, 1 AS age_hours"), "age_hours"),
            ["age_hours", "rename"],
        ),
        (
            build_settings(&db, id_and_date_columns, "1").set("articles.fields", ["url"]),
            ["articles.fields", "`url`"],
        ),
        (
            build_settings(&db, id_and_date_columns, "1").set("boards.hot.per_author", 1),
            ["boards.hot.per_author", "`author`"],
        ),
        (
            build_settings(&db, id_and_date_columns, "1").set("boards.hot.where", "lieks > 0"),
            ["boards.hot.where", "lieks"],
        ),
        (
            build_settings(&db, &format!("{id_and_date_columns}, n AS ID"), "1"),
            ["articles.query", "Duplicate"],
        ),
        (build_settings(&db, "oops(", "1"), ["articles.query", "never closed"]),
    ] {
        run_cli(&["serve"], &settings).assert_failure(&expected_substrings);
    }
    let sqlite = Database::create_sqlite();
    create_table(&sqlite, "TEXT", &["'2020-01-01 10:00:00'"]);
    run_cli(&["serve"], &build_settings(&sqlite, "n AS id, v AS published_at", "1"))
        .assert_failure(&["articles.time_zone"]);
    run_cli(&["serve"], &build_settings(&sqlite, &format!("{id_and_date_columns}, v AS id"), "1"))
        .assert_failure(&["two columns", "`id`"]);
}
