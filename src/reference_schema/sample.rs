//! Generates sample articles in English and Chinese, dated over the last six days. The seed is
//! fixed, so every run generates the same ones.

use fastrand::Rng;

use crate::ranking::{HOUR, Millis};

const MAX_AGE: Millis = 6 * 24 * HOUR;

const CATEGORIES: [&str; 20] = [
    "art", "books", "business", "cities", "climate", "design", "film", "food", "games", "health",
    "history", "language", "maths", "music", "nature", "science", "space", "sport", "tech",
    "travel",
];
const TITLE_PREFIXES: &[&str] = &[
    "A field guide to",
    "The hidden cost of",
    "What we learned from",
    "A short history of",
    "In defence of",
    "Ten years of",
    "The trouble with",
    "Notes on",
    "The quiet return of",
    "How to think about",
    "The physics of",
    "Against",
];
const ADJECTIVES: &[&str] = &[
    "slow",
    "tiny",
    "forgotten",
    "open",
    "handmade",
    "floating",
    "solar",
    "public",
    "nocturnal",
    "modular",
    "wild",
    "borrowed",
    "underground",
    "shared",
];
const SUBJECTS: &[&str] = &[
    "libraries",
    "night trains",
    "bridges",
    "compilers",
    "gardens",
    "maps",
    "telescopes",
    "kitchens",
    "databases",
    "bicycles",
    "harbours",
    "typefaces",
    "orchestras",
    "glaciers",
    "clocks",
];
const CLAIMS: &[&str] = &[
    "are older than they look",
    "fail in the same three ways",
    "cost less than the alternative",
    "changed how a whole town works",
    "reward patience",
    "are making a comeback",
    "were never meant to last",
    "need less care than expected",
];
const CHINESE_SUBJECTS: &[&str] =
    &["夜班火车", "城市花园", "老地图", "开源数据库", "山间图书馆", "海港灯塔", "手工字体"];
const CHINESE_TITLE_SUFFIXES: &[&str] =
    &["的十年", "背后的故事", "入门指南", "为什么又流行了", "的隐藏成本", "教会我们的事"];

pub struct ArticleGenerator {
    rng: Rng,
    article_count: u64,
    now: Millis,
}

pub struct SampleArticle {
    pub title: String,
    pub content: String,
    pub author: String,
    pub category: &'static str,
    pub published_at: Millis,
    pub read_count: u64,
    pub like_count: u64,
    pub collect_count: u64,
}

impl ArticleGenerator {
    pub fn new(article_count: u64, now: Millis) -> Self {
        Self { rng: Rng::with_seed(1), article_count, now }
    }

    /// Generates the article `id`. Higher ids are newer, and likes follow a power law.
    pub fn generate_article(&mut self, id: u64) -> SampleArticle {
        let (title, content) = if self.rng.u8(..8) == 0 {
            self.generate_chinese_text()
        } else {
            self.generate_english_text()
        };
        let relative_age =
            ((self.article_count - id) as f64 + self.rng.f64()) / self.article_count as f64;
        let like_count = (6.0 / self.rng.f64().max(1e-4).powf(0.8)) as u64 - 6;
        SampleArticle {
            title,
            content,
            author: format!("author-{}", self.rng.u64(1..=self.article_count / 20 + 1)),
            category: self.choose_word(&CATEGORIES),
            published_at: self.now - 1000 - (relative_age * MAX_AGE as f64) as Millis,
            read_count: like_count * 9 + self.rng.u64(..200),
            like_count,
            collect_count: self.rng.u64(..=like_count / 4),
        }
    }

    /// Returns a title and its content.
    fn generate_english_text(&mut self) -> (String, String) {
        let subject = self.choose_word(SUBJECTS);
        let title = format!(
            "{} {} {subject}",
            self.choose_word(TITLE_PREFIXES),
            self.choose_word(ADJECTIVES)
        );
        let content = format!(
            "Most {subject} {}. We spent {} days among {} {}, and found that they {}. Here is what that means for {} {}.",
            self.choose_word(CLAIMS),
            self.rng.u32(2..400),
            self.choose_word(ADJECTIVES),
            self.choose_word(SUBJECTS),
            self.choose_word(CLAIMS),
            self.choose_word(ADJECTIVES),
            self.choose_word(SUBJECTS),
        );
        (title, content)
    }

    /// Returns a title and its content.
    fn generate_chinese_text(&mut self) -> (String, String) {
        let subject = self.choose_word(CHINESE_SUBJECTS);
        let (days, other) = (self.rng.u32(2..400), self.choose_word(CHINESE_SUBJECTS));
        let content = format!(
            "我们用了{days}天走访各地的{subject}，发现它们和{other}有许多相似之处。这篇文章记下了一路上的见闻。"
        );
        (format!("{subject}{}", self.choose_word(CHINESE_TITLE_SUFFIXES)), content)
    }

    fn choose_word(&mut self, words: &[&'static str]) -> &'static str {
        words[self.rng.usize(..words.len())]
    }
}
