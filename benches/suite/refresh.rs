//! The `refresh` and `huge` benchmarks: the duration of a full scan, compared with computing the
//! same ranking with `ORDER BY` in the database.

use crate::dataset::{get_large_server, get_million_article_db, settings_with_hot_board};
use crate::measure::{
    compute_median, measure_refresh_seconds, measure_seconds, print_table_header,
};
use crate::support::{Database, HOUR, Node, Settings, unix_time_millis};

const ROUND_COUNT: usize = 3;
const FROM_CLAUSE: &str = "FROM articles a LEFT JOIN interactives i ON i.biz = 'article' AND i.biz_id = a.id WHERE a.status = 2";

/// Runs a top-100 query for each of the first `board_count` of the three boards, with its formula
/// in floating-point SQL. Selects only ids, which is the cheapest equivalent query.
pub fn query_top_100(db: &Database, board_count: usize) {
    let now = unix_time_millis();
    let age = format!("({now} - a.published_at) / 36e5");
    let scores = [
        format!("GREATEST(COALESCE(like_cnt, 0), 0) / POW({age} + 2, 1.5e0)"),
        "LOG10(GREATEST(COALESCE(like_cnt, 0), 1)) + a.published_at / 45e6".to_owned(),
        format!("(COALESCE(read_cnt, 0) + 5 * COALESCE(like_cnt, 0)) / POW({age} + 2, 0.8e0)"),
    ];
    for score in &scores[..board_count] {
        let window = format!("a.published_at BETWEEN {} AND {now}", now - 7 * 24 * HOUR);
        let order = format!("{score} DESC, a.published_at DESC, a.id DESC");
        assert_eq!(
            db.query_column(&format!(
                "SELECT a.id {FROM_CLAUSE} AND {window} ORDER BY {order} LIMIT 100"
            ))
            .len(),
            100
        );
    }
}

/// Returns settings with the first `board_count` of the three boards that [`query_top_100`] ranks.
fn settings_with_boards(db: &Database, board_count: usize) -> Settings {
    let extra_boards = [
        ("fresh", "log10(max(likes, 1)) + published_at / 45000"),
        ("read", "(views + 5 * likes) / (age_hours + 2)^0.8"),
    ];
    extra_boards[..board_count - 1].iter().fold(
        settings_with_hot_board(db).set("ranking.default_board", "hot"),
        |settings, (name, score)| {
            settings
                .set(&format!("boards.{name}.score"), score)
                .set(&format!("boards.{name}.window"), "7d")
        },
    )
}

/// Times a refresh and the equivalent SQL queries `round_count` times, and prints the medians.
fn compare_with_sql(workload: &str, db: &Database, board_count: usize, round_count: usize) {
    let node = Node::start(&settings_with_boards(db, board_count));
    let (hotlist_seconds, baseline_seconds): (Vec<_>, Vec<_>) = (0..round_count)
        .map(|_| {
            (measure_refresh_seconds(&node), measure_seconds(|| query_top_100(db, board_count)))
        })
        .unzip();
    print_row(
        workload,
        &format!("{board_count} SQL top-100"),
        &node,
        compute_median(hotlist_seconds),
        compute_median(baseline_seconds),
    );
}

/// Prints a table row with both durations, their ratio and the node's peak resident memory.
fn print_row(
    workload: &str,
    baseline_name: &str,
    node: &Node,
    hotlist_seconds: f64,
    baseline_seconds: f64,
) {
    let peak_megabytes = node.process.read_memory_megabytes("VmHWM");
    println!(
        "| {workload} | {hotlist_seconds:.2} s | {baseline_name} | {baseline_seconds:.2} s | {:.2}x | {peak_megabytes:.0} MB |",
        baseline_seconds / hotlist_seconds
    );
}

/// Prints the database server's version and the header of the results table.
fn print_version_and_header(db: &Database) {
    println!("\n{}", db.query_column("SELECT VERSION()")[0]);
    print_table_header("refresh | hotlist | beside | its time | hotlist's lead | peak memory");
}

/// Compares a refresh with SQL top-100 queries on a million articles, and with `OFFSET` pagination
/// on 100,000.
pub fn run() {
    print_version_and_header(get_million_article_db());
    compare_with_sql("1M, 3 boards", get_million_article_db(), 3, ROUND_COUNT);
    compare_with_sql("1M, 1 board", get_million_article_db(), 1, ROUND_COUNT);

    let db = get_large_server().create_database().with_seed_data(100_000);
    let node = Node::start(&settings_with_boards(&db, 1));
    let query_page = |offset| {
        db.query_column(&format!(
            "SELECT a.id, a.published_at, like_cnt {FROM_CLAUSE} ORDER BY a.id LIMIT 100 OFFSET {offset}"
        ))
    };
    // Reading every page takes minutes, so time the middle page of each 20 and extrapolate.
    let paging_seconds = 20.0
        * measure_seconds(|| {
            (1000..100_000)
                .step_by(2000)
                .for_each(|offset| assert_eq!(query_page(offset).len(), 100))
        });
    print_row(
        "100,000, 1 board",
        "paging by `OFFSET`",
        &node,
        compute_median((0..ROUND_COUNT).map(|_| measure_refresh_seconds(&node))),
        paging_seconds,
    );
}

/// Compares a refresh with a SQL top-100 query on ten million articles.
pub fn run_huge() {
    let db = get_large_server().create_database().with_seed_data(10_000_000);
    print_version_and_header(&db);
    compare_with_sql("10M, 1 board", &db, 1, 2);
}
