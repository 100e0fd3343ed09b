CREATE TABLE interactives (
    id          INTEGER PRIMARY KEY,
    biz         TEXT    NOT NULL DEFAULT 'article',
    biz_id      INTEGER NOT NULL,
    read_cnt    INTEGER NOT NULL DEFAULT 0,
    like_cnt    INTEGER NOT NULL DEFAULT 0,
    collect_cnt INTEGER NOT NULL DEFAULT 0,
    UNIQUE (biz_id, biz)
);
