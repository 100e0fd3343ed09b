//! Parsing and validation of the config file, environment overrides, and the config fingerprint.

use std::path::Path;

use hotlist::config::Config;

use crate::support::{ADMIN_TOKEN, Database, Node, PASSWORD, Settings, assert_contains_all};

/// Returns settings that parse successfully. Nothing connects to their database.
fn create_valid_settings() -> Settings {
    Settings::new(&Database::connect_lazy(3306, "site"))
}

/// Parses `settings` as a config file. An error is formatted with its whole chain of causes.
fn parse_config(settings: &Settings) -> Result<Config, String> {
    Config::parse(&settings.to_string(), Path::new("/site"), &[])
        .map_err(|error| format!("{error:#}"))
}

/// Asserts that parsing `settings` fails with a message that contains each of `expected_substrings`
/// but neither the password nor the admin token.
#[track_caller]
fn assert_rejected(settings: &Settings, expected_substrings: &[&str]) {
    let error = parse_config(settings)
        .err()
        .unwrap_or_else(|| panic!("expected this config to be rejected:\n{settings}"));
    assert_contains_all(&error, expected_substrings);
    assert!(!error.contains(PASSWORD) && !error.contains(ADMIN_TOKEN), "{error}");
}

#[test]
fn invalid_value_is_rejected_with_the_setting_name() {
    for (key, value, expected_error) in [
        ("http.listen", "8080", "address"),
        ("http.cors_origins", "https://example.com/page", "origin"),
        ("http.cache_control", "a\nb", "header"),
        ("admin.token", "", "empty"),
        ("database.url", "postgres://host/site", "mysql://"),
        ("database.url", "mysql://user@host", "no database"),
        ("database.url", "mysql://host/site?ssl-mod=required", "ssl-mode"),
        ("database.timeout", "10", "duration"),
        ("boards.hot.window", "10M", "minutes or months"),
        ("articles.query", "SELECT 1; DROP TABLE articles", "second statement"),
        ("articles.query", "SELECT 1) AS a, (SELECT 2", "closes nothing"),
        ("articles.query", " -- nothing", "empty"),
        ("articles.fields", "content", "never served"),
        ("articles.fields", "Rank", "AS"),
        ("articles.time_zone", "Mars/Olympus", "Asia/Shanghai"),
        ("articles.content_format", "bbcode", "markdown"),
        ("articles.abstract_length", "0", "from 1"),
        ("boards.hot.score", "likes +", "character 8"),
        ("boards.hot.size", "1001", "to 1000"),
        ("boards.hot.size", "2.5", "whole number"),
        ("boards.hot.window", "0s", "all time"),
        ("boards.hot.where", "1) OR (1", "closes nothing"),
        ("boards.hot.per_author", "-1", "whole number"),
        ("ranking.schedule", "every minute", "five fields"),
        ("ranking.schedule", "0 0 31 2 *", "never"),
        ("ranking.default_board", "cold", "hot"),
        ("redis.url", "localhost:6379", "redis://"),
        ("cards.memory", "lots", "128MB"),
        ("export.url", "ftp://host/x", "s3://"),
        ("log.format", "xml", "json"),
    ] {
        assert_rejected(&create_valid_settings().set(key, value), &[key, expected_error]);
    }
}

#[test]
fn missing_unknown_and_ambiguous_settings_are_rejected() {
    assert_rejected(
        &create_valid_settings().set("boards.hot.scoer", "1"),
        &["boards.hot", "scoer"],
    );
    assert_rejected(&create_valid_settings().set("cache.ttl", "1s"), &["cache"]);
    assert_rejected(&create_valid_settings().unset("articles.query"), &["articles", "query"]);
    assert_rejected(&create_valid_settings().unset("boards.hot.score"), &["boards"]);
    assert_rejected(&create_valid_settings().set("boards.Top.score", "1"), &["boards.Top", "a-z"]);
    assert_rejected(
        &create_valid_settings().set("boards.new.score", "1"),
        &["ranking.default_board", "hot, new"],
    );
    assert_rejected(
        &create_valid_settings().with_redis(1).set("redis.cluster", ["redis://a"]),
        &["redis.url", "redis.cluster"],
    );
    assert_rejected(
        &(0..32).fold(create_valid_settings(), |settings, index| {
            settings.set(&format!("boards.b{index}.score"), "1")
        }),
        &["32 boards"],
    );
}

#[test]
fn config_errors_do_not_contain_secrets() {
    for url in [
        format!("mysql://user:{PASSWORD}#@host/site"),
        format!("mysql://user:1/{PASSWORD}@host/site"),
        format!("user:{PASSWORD}@host"),
    ] {
        assert_rejected(&create_valid_settings().set("database.url", &url), &["database.url"]);
        assert_rejected(
            &create_valid_settings().set("redis.url", url.replace("mysql", "redis")),
            &["redis.url"],
        );
    }
    assert_rejected(
        &create_valid_settings().set("redis", format!("redis://:{PASSWORD}@host")),
        &["redis"],
    );
    assert_rejected(
        &create_valid_settings().unset("admin.token").set("admin", ADMIN_TOKEN),
        &["admin"],
    );
    assert_rejected(
        &Settings::from_text(&format!("[database]\nurl = \"mysql://u:{PASSWORD}@h/d\n")),
        &["line 2"],
    );
    assert_rejected(
        &Settings::from_text(&format!("[admin]\ntoken = {ADMIN_TOKEN}\n")),
        &["line 2"],
    );
}

#[test]
fn bom_crlf_case_and_whitespace_are_normalized() {
    let default_config = include_str!("../../config.toml");
    let compute_fingerprint =
        |text: &str| parse_config(&Settings::from_text(text)).unwrap().fingerprint;
    let edited_config = default_config
        .replace("\"text\"", "\" Text \"")
        .replace("a.status = 2", "a.status = 2 ; -- it's done");
    assert_eq!(
        compute_fingerprint(&format!("\u{feff}{}", edited_config.replace('\n', "\r\n"))),
        compute_fingerprint(default_config)
    );

    let settings = create_valid_settings()
        .set("articles.time_zone", "asia/shanghai")
        .set("http.cors_origins", ["HTTPS://Example.com:443/"]);
    assert_eq!(
        parse_config(&settings).unwrap().articles.time_zone.unwrap().to_string(),
        "Asia/Shanghai"
    );
    let offset_time_zone =
        parse_config(&create_valid_settings().set("articles.time_zone", "+8:00"))
            .unwrap()
            .articles
            .time_zone;
    assert_eq!(offset_time_zone.unwrap().to_string(), "+08:00");
}

#[test]
fn fingerprint_depends_only_on_settings_that_affect_list_contents() {
    let compute_fingerprint = |settings: Settings| parse_config(&settings).unwrap().fingerprint;
    let original_fingerprint = compute_fingerprint(create_valid_settings());
    for (key, value) in [
        ("database.url", "mysql://127.0.0.1/other"),
        ("database.url", "mysql://127.0.0.1:3307/site"),
        ("articles.query", "SELECT 1"),
        ("articles.fields", "views"),
        ("articles.time_zone", "UTC"),
        ("articles.content_format", "html"),
        ("articles.abstract_length", "9"),
        ("boards.hot.score", "views"),
        ("boards.hot.size", "9"),
        ("boards.hot.show_score", "true"),
        ("boards.hot.window", "9d"),
        ("boards.hot.where", "likes"),
        ("boards.hot.per_author", "9"),
    ] {
        assert_ne!(
            compute_fingerprint(create_valid_settings().set(key, value)),
            original_fingerprint,
            "{key}"
        );
    }
    let other_credentials = create_valid_settings()
        .set("database.url", "mysql://other:login@127.0.0.1/site?ssl-mode=required");
    assert_eq!(
        compute_fingerprint(other_credentials.with_scan_every_second().with_cards().with_redis(1)),
        original_fingerprint
    );
}

#[test]
fn schedule_follows_cron_semantics() {
    let get_next_run = |schedule: &str| {
        let schedule = parse_config(&create_valid_settings().set("ranking.schedule", schedule))
            .unwrap()
            .schedule;
        schedule.find_next_tick("2027-01-04T10:01:30Z".parse().unwrap()).to_string()
    };
    assert_eq!(get_next_run(" */5  * * * * "), "2027-01-04 10:05:00 UTC");
    assert_eq!(get_next_run("*/20 * * * * *"), "2027-01-04 10:01:40 UTC");
    assert_eq!(get_next_run("0 0 13 * fri"), "2027-01-08 00:00:00 UTC");
}

#[test]
fn environment_variables_override_the_config_file() {
    let db = Database::create_sqlite().with_articles(3);
    let settings = (Settings::new(&db).set("database.url", "sqlite://nowhere.db"))
        .set_env("HOTLIST__DATABASE__URL", db.url())
        .set_env("HOTLIST__BOARDS__HOT__SCORE", "-likes")
        .set_env("HOTLIST__BOARDS__HOT__SIZE", 2)
        .set_env("HOTLIST__ARTICLES__FIELDS", "likes, views");
    let response = Node::start(&settings).get("/ranking");
    assert_eq!(response.parse_ids(), ["1", "2"]);
    assert_eq!(response.parse_items()[0]["views"], 0);
}
