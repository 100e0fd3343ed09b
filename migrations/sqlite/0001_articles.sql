CREATE TABLE articles (
    id           INTEGER PRIMARY KEY,
    title        TEXT    NOT NULL DEFAULT '',
    content      TEXT,
    author       TEXT,
    category     TEXT,
    status       INTEGER NOT NULL DEFAULT 1, -- 2 is published
    published_at INTEGER NOT NULL DEFAULT 0  -- Unix milliseconds
);
CREATE INDEX articles_by_date ON articles (published_at);
