-- Rows are stored by what they count, so joining an article to its counters is one lookup.
CREATE TABLE interactives (
    id          BIGINT      NOT NULL AUTO_INCREMENT UNIQUE,
    biz         VARCHAR(32) NOT NULL DEFAULT 'article',
    biz_id      BIGINT      NOT NULL,
    read_cnt    BIGINT      NOT NULL DEFAULT 0,
    like_cnt    BIGINT      NOT NULL DEFAULT 0,
    collect_cnt BIGINT      NOT NULL DEFAULT 0,
    PRIMARY KEY (biz_id, biz)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
