//! Runs each config in `recipes/` against its SQL fixture. In a fixture, every value that must not
//! be served contains the word SECRET.

use std::path::Path;

use serde_json::Value;

use crate::support::{ADMIN_TOKEN, Database, Node, Settings, assert_contains_all, run_cli};

/// Reads the file at `path`, relative to the repository root.
fn read_repository_file(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// Loads the SQL `fixture` into `db` and starts a node with `recipe`. Asserts that `/ranking`
/// matches the recipe's JSON fixture, and that no list or card contains the word SECRET.
fn assert_recipe_output(recipe: &str, fixture: &str, db: &Database) {
    let sql = read_repository_file(&format!("tests/fixtures/recipes/{fixture}.sql"));
    assert_contains_all(&sql, &["SECRET"]);
    db.execute(&sql);
    let config_text = read_repository_file(&format!("recipes/{recipe}.toml"));
    let settings = (Settings::from_text(&config_text).set_env("HOTLIST__DATABASE__URL", db.url()))
        .set_env("HOTLIST__CARDS__TTL", "1m")
        .set_env("HOTLIST__ADMIN__TOKEN", ADMIN_TOKEN);
    assert_contains_all(
        &run_cli(&["check"], &settings).assert_success(),
        &["Every list can be built"],
    );

    let node = Node::start(&settings);
    let items = node.get("/ranking").parse_items();
    let expected_items: Vec<Value> = serde_json::from_str(&read_repository_file(&format!(
        "tests/fixtures/recipes/{recipe}.json"
    )))
    .unwrap();
    assert_eq!(items.len(), expected_items.len(), "{recipe}: {items:#?}");
    for (item, expected_item) in items.iter().zip(&expected_items) {
        for (key, value) in expected_item.as_object().unwrap() {
            assert_eq!(&item[key], value, "{recipe}: {key} of {item}");
        }
    }
    let boards = node.get("/boards").json();
    let categories = boards["boards"][0]["categories"].as_array().unwrap().iter();
    let category_paths = categories.map(|category| {
        let name = category["name"].as_str().unwrap().as_bytes();
        format!("/ranking?category={}", form_urlencoded::byte_serialize(name).collect::<String>())
    });
    // Ghost uses text ids, so extract them from the string literals in the fixture.
    let ids = (1..=60)
        .map(|id| id.to_string())
        .chain(sql.split('\'').filter(|token| is_object_id(token)).map(str::to_owned));
    for path in category_paths
        .chain(ids.map(|id| format!("/articles/{id}")))
        .chain(["/ranking".into(), "/boards".into()])
    {
        assert!(!node.get(&path).text().contains("SECRET"), "{recipe}: {path}");
    }
    if config_text.lines().any(|line| line.starts_with("binlog")) {
        node.wait_for_status("binlog", "following");
    }
}

/// Returns whether `token` looks like a Ghost object id: 24 ASCII letters and digits.
fn is_object_id(token: &str) -> bool {
    token.len() == 24 && token.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

#[test]
fn cms_recipes_serve_only_public_content() {
    for recipe in ["wordpress", "typecho", "discuz", "flarum", "lobsters", "ghost"] {
        assert_recipe_output(recipe, recipe, &Database::create_mysql());
    }
    assert_recipe_output("typecho", "typecho.sqlite", &Database::create_sqlite());
}

#[test]
fn formula_recipes_produce_the_expected_order() {
    for formula_name in ["discourse", "lemmy", "reddit", "hacker-news", "mastodon"] {
        assert_recipe_output(
            &format!("formula-{formula_name}"),
            "formulas",
            &Database::create_mysql().with_schema(),
        );
    }
    assert_recipe_output(
        "most-liked-24h",
        "most-liked-24h",
        &Database::create_mysql().with_schema(),
    );
}
