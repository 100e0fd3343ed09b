//! The definitions of the reference tables, and the SQL that differs between backends.

use crate::config::Backend;

pub struct Table {
    pub name: &'static str,
    /// Comma-separated, in the order in which `seed` inserts them.
    pub columns: &'static str,
    mysql_migration: &'static str,
    sqlite_migration: &'static str,
}

pub const ARTICLES: Table = Table {
    name: "articles",
    columns: "id, title, content, author, category, status, published_at",
    mysql_migration: include_str!("../../migrations/mysql/0001_articles.sql"),
    sqlite_migration: include_str!("../../migrations/sqlite/0001_articles.sql"),
};

pub const INTERACTIVES: Table = Table {
    name: "interactives",
    columns: "id, biz, biz_id, read_cnt, like_cnt, collect_cnt",
    mysql_migration: include_str!("../../migrations/mysql/0002_interactives.sql"),
    sqlite_migration: include_str!("../../migrations/sqlite/0002_interactives.sql"),
};

impl Table {
    /// Returns the statements that create this table and its indexes.
    pub fn get_migration(&self, backend: Backend) -> &'static str {
        match backend {
            Backend::MySql => self.mysql_migration,
            Backend::Sqlite => self.sqlite_migration,
        }
    }

    /// Builds a query that returns 1 if a table of this name exists, and otherwise 0.
    pub fn build_exists_query(&self, backend: Backend) -> String {
        let catalog_filter = match backend {
            Backend::MySql => {
                "information_schema.tables WHERE table_schema = DATABASE() AND table_name"
            }
            Backend::Sqlite => "sqlite_schema WHERE lower(name)",
        };
        format!("SELECT COUNT(*) FROM {catalog_filter} = '{}'", self.name)
    }

    /// Builds an `INSERT` statement up to its list of rows.
    pub fn build_insert_prefix(&self) -> String {
        format!("INSERT INTO {} ({}) VALUES ", self.name, self.columns)
    }
}

/// Returns the statement that updates the query planner's statistics for both tables.
pub fn get_analyze_statement(backend: Backend) -> &'static str {
    match backend {
        Backend::MySql => "ANALYZE TABLE articles, interactives",
        Backend::Sqlite => "ANALYZE",
    }
}
