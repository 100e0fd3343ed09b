//! The two ways to bring the ranking state up to date. A *scan* builds it from every row, and a
//! *patch* updates it from the rows of given ids. Neither publishes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::Config;
use crate::ranking::id::Id;
use crate::ranking::state::{ListId, RankingState};
use crate::source::{Scan, ScanStats, Source, SourceError};

/// After this many lookups, a patch ignores changes to formula inputs. Otherwise an input that
/// differs on every read, such as `RAND()`, would keep it from converging.
const MAX_EXACT_LOOKUPS: usize = 4;
const MAX_LOOKUPS: usize = 20;

pub type ScanResult = Result<(RankingState, ScanStats), SourceError>;

pub struct PatchOutcome {
    /// The lists whose content changed.
    pub changed_lists: Vec<ListId>,
    /// The time spent ranking, which excludes the lookups.
    pub ranking_time: Duration,
}

/// Scans the database, ranks every list, and looks up the cards of the listed articles.
/// `on_progress` receives the number of rows read so far.
pub async fn scan_and_rank(
    source: &Arc<Source>,
    config: &Config,
    on_progress: impl Fn(usize) + Send + Sync,
) -> ScanResult {
    let started_at = Instant::now();
    let Scan { candidates, stats } = source.scan(on_progress).await?;
    let read_at = Instant::now();
    let mut ranking = RankingState::new(config.articles.boards.clone(), candidates, source.now());
    let ranked_at = Instant::now();
    let listed_ids = ranking.get_unloaded_ids();
    patch_ranking(&mut ranking, source, listed_ids).await?;
    let (read, rank, cards) = (read_at - started_at, ranked_at - read_at, ranked_at.elapsed());
    tracing::debug!(?read, ?rank, ?cards, "scan steps");
    Ok((ranking, stats))
}

/// Looks up `ids` and ranks the lists that they affect. It repeats that for the articles which
/// enter a list as a result, until every listed article has a card.
///
/// If this is cancelled, calling it again with the same `ids` completes the work. After an error,
/// `ranking` has missed the changes to `ids`, and must be discarded.
pub async fn patch_ranking(
    ranking: &mut RankingState,
    source: &Arc<Source>,
    mut ids: Vec<Id>,
) -> Result<PatchOutcome, SourceError> {
    let mut ranking_time = Duration::ZERO;
    for lookup_count in 0..MAX_LOOKUPS {
        let mut articles = source.look_up_articles(&ids).await?;
        let started_at = Instant::now();
        if lookup_count >= MAX_EXACT_LOOKUPS {
            ranking.restore_ranked_inputs(&mut articles);
        }
        ranking.apply_updates(articles, source.now());
        ids = ranking.get_unloaded_ids();
        let changed_lists = ids.is_empty().then(|| ranking.commit());
        ranking_time += started_at.elapsed();
        if let Some(changed_lists) = changed_lists {
            return Ok(PatchOutcome { changed_lists, ranking_time });
        }
    }
    Err(SourceError::QueryFailed(format!(
        "after {MAX_LOOKUPS} lookups, articles that the scan found were still missing or different when read by id"
    )))
}
