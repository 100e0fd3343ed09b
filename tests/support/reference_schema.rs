//! Test data in the reference schema: the `articles` and `interactives` tables that
//! `hotlist migrate` creates.

use super::cli::run_cli;
use super::clock::{HOUR, unix_time_millis};
use super::database::Database;
use super::settings::Settings;

impl Database {
    /// Creates the empty reference tables with `hotlist migrate`.
    pub fn with_schema(self) -> Self {
        run_cli(&["migrate"], &Settings::for_root_user(&self)).assert_success();
        self
    }

    /// Creates the reference tables and generates `article_count` articles with `hotlist seed`.
    pub fn with_seed_data(self, article_count: usize) -> Self {
        let db = self.with_schema();
        run_cli(&["seed", "--articles", &article_count.to_string()], &Settings::for_root_user(&db))
            .assert_success();
        db
    }

    /// Creates the reference tables with articles 1 to `article_count`. Each is one hour old, has a
    /// like count equal to its id, and is in the category `odd` or `even` according to its id.
    pub fn with_articles(self, article_count: i64) -> Self {
        let db = self.with_schema();
        let get_category = |id| if id % 2 == 1 { "odd" } else { "even" };
        db.insert_articles(
            &(1..=article_count).map(|id| (id, id, 1, get_category(id))).collect::<Vec<_>>(),
        );
        db
    }

    /// Inserts a published article for each `(id, likes, age_hours, category)`, in one transaction.
    /// A negative `age_hours` gives a publication date in the future.
    pub fn insert_articles(&self, articles: &[(i64, i64, i64, &str)]) {
        let now = unix_time_millis();
        let (article_rows, counter_rows): (Vec<_>, Vec<_>) = (articles.iter())
            .map(|(id, likes, age_hours, category)| {
                let article_row = format!(
                    "({id}, 'Title {id}', 'Text {id}', '{category}', 2, {})",
                    now - age_hours * HOUR
                );
                (article_row, format!("('article', {id}, {likes})"))
            })
            .unzip();
        self.execute(&format!(
            "BEGIN; INSERT INTO articles (id, title, content, category, status, published_at) VALUES {};
             INSERT INTO interactives (biz, biz_id, like_cnt) VALUES {}; COMMIT",
            article_rows.join(","),
            counter_rows.join(",")
        ));
    }

    pub fn set_likes(&self, id: i64, likes: i64) {
        self.execute(&format!("UPDATE interactives SET like_cnt = {likes} WHERE biz_id = {id}"));
    }

    /// Changes the article's status so that `ARTICLES_QUERY` no longer returns it. This does not
    /// send an invalidation to any node.
    pub fn hide_article(&self, id: impl std::fmt::Display) {
        self.execute(&format!("UPDATE articles SET status = 3 WHERE id = {id}"));
    }
}
