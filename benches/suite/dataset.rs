//! The large database and the board settings that several benchmarks share.

use std::sync::LazyLock;

use crate::support::{Database, MysqlServer, Settings};

/// The score formula of the `hot` board in the default config.
pub const FORMULA: &str = "max(likes, 0) / (age_hours + 2)^1.5";

/// Returns a shared MySQL server whose buffer pool is large enough for every benchmark's data.
/// Starts it on first use.
pub fn get_large_server() -> &'static MysqlServer {
    static SERVER: LazyLock<MysqlServer> = LazyLock::new(|| {
        let log_options =
            ["--loose-innodb-log-file-size=512M", "--loose-innodb-redo-log-capacity=512M"];
        MysqlServer::start(&["--innodb-buffer-pool-size=6G", log_options[0], log_options[1]])
            .with_cleanup_on_exit()
    });
    &SERVER
}

/// Returns a shared database of one million generated articles. Seeds it on first use.
pub fn get_million_article_db() -> &'static Database {
    static DATABASE: LazyLock<Database> =
        LazyLock::new(|| get_large_server().create_database().with_seed_data(1_000_000));
    &DATABASE
}

/// Returns settings with the default `hot` board, whose 7-day window includes every generated
/// article.
pub fn settings_with_hot_board(db: &Database) -> Settings {
    Settings::new(db).set("boards.hot.score", FORMULA).set("boards.hot.window", "7d")
}
