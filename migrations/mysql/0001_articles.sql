CREATE TABLE articles (
    id           BIGINT       NOT NULL AUTO_INCREMENT PRIMARY KEY,
    title        VARCHAR(512) NOT NULL DEFAULT '',
    content      MEDIUMTEXT,
    author       VARCHAR(128),
    category     VARCHAR(128),
    status       TINYINT      NOT NULL DEFAULT 1 COMMENT '2 is published',
    published_at BIGINT       NOT NULL DEFAULT 0 COMMENT 'Unix milliseconds',
    KEY articles_by_date (published_at)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;
