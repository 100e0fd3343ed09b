//! Builds a [`Service`]: creates each component from the handles that it needs, and starts its
//! task.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;

use super::database_health_check::DatabaseHealthCheck;
use super::event_dispatcher::EventDispatcher;
use super::generation::Service;
use super::handover::Handover;
use super::status::StatusReporter;
use super::supervisor::Supervisor;
use crate::cards::{CardCache, CardLoader};
use crate::cluster::{
    BloomFilterSync, ChangeForwarder, EventConsumer, EventPublisher, LeaseManager, Role, RoleWatch,
};
use crate::config::Config;
use crate::export::ExportTask;
use crate::ranker::{Publisher, Ranker, Ticker};
use crate::ranking::Millis;
use crate::redis_store::RedisStore;
use crate::snapshot::{Freshness, RedisSync, SnapshotCache, SnapshotWriter, restore_snapshot};
use crate::source::{LookupBatcher, Source};
use crate::telemetry::{ErrorLog, HealthStatus, Metrics};

impl Service {
    /// Starts the first service of the process. It does not wait for the database or Redis.
    pub async fn start(config: Config) -> Result<Self> {
        let (config, metrics, error_log) = (Arc::new(config), Arc::default(), Arc::default());
        let source = Source::new(&config, &metrics, &error_log);
        let snapshot = restore_snapshot(&config, &error_log).await;
        let ticker = Ticker::start(&config.schedule, Arc::default()).await?;
        let handover = Handover {
            snapshot: snapshot.map(|snapshot| (snapshot, Freshness::Stale)),
            ..Handover::new(&config, Arc::new(SnapshotWriter::new(&error_log)), ticker)
        };
        let mut service =
            Self::build_and_start(config, &metrics, &error_log, source, handover).await;
        service.snapshots.activate_persistence().await;
        service.start_export();
        Ok(service)
    }

    /// Creates the components of `config` with the state in `handover`, and starts their tasks,
    /// apart from the export. It cannot fail, since a reload may already have stopped the old
    /// tasks.
    pub(super) async fn build_and_start(
        config: Arc<Config>,
        metrics: &Arc<Metrics>,
        error_log: &Arc<ErrorLog>,
        source: Source,
        handover: Handover,
    ) -> Self {
        let board_count = config.articles.boards.len();
        let (source_error_sender, source_errors) = watch::channel(None);
        let source = Arc::new(source);
        let redis =
            config.redis.as_ref().map(|redis| Arc::new(RedisStore::new(redis, &config, error_log)));
        let events = EventPublisher { redis: redis.clone(), queue: handover.event_queue };

        let redis_health = redis.as_ref().map(|redis| redis.health.clone());
        let snapshots =
            Arc::new(SnapshotCache::new(&config, redis_health, &handover.snapshot_writer));
        if let Some((snapshot, freshness)) = handover.snapshot {
            snapshots.install(snapshot, freshness).await;
        }
        let redis_sync = redis
            .clone()
            .map(|redis| Arc::new(RedisSync { snapshots: snapshots.clone(), redis, board_count }));

        let lease_manager =
            redis.as_ref().map(|redis| Arc::new(LeaseManager::new(redis, &source, handover.lease)));
        let roles = lease_manager
            .as_deref()
            .map_or_else(|| RoleWatch::fixed(Role::Solo), LeaseManager::watch_role);

        let cards = config.cards.zip(handover.local_cards).map(|(settings, local)| {
            let loader = CardLoader {
                ttl: settings.ttl.as_millis() as Millis,
                local,
                bloom_filter: handover.bloom_filter,
                batcher: Arc::new(LookupBatcher::new(
                    &source,
                    &config.database,
                    metrics,
                    error_log,
                )),
                redis: redis.clone(),
            };
            Arc::new(CardCache::new(loader, &source))
        });
        let batcher = cards.as_ref().map(|cards| cards.loader.batcher.clone());
        let bloom_filter_sync = cards.as_ref().map(|cards| {
            Arc::new(BloomFilterSync {
                filter: cards.loader.bloom_filter.clone(),
                source: source.clone(),
                redis: redis.clone(),
                roles: roles.clone(),
                snapshots: snapshots.clone(),
                error_log: error_log.clone(),
            })
        });

        let change_forwarder = (!config.binlog_tables.is_empty()).then(|| {
            Arc::new(ChangeForwarder {
                config: config.clone(),
                metrics: metrics.clone(),
                health: HealthStatus::new("live.binlog", error_log),
                source: source.clone(),
                roles: roles.clone(),
                events: events.clone(),
                checkpoint: handover.feed_checkpoint.into(),
                attempted_role: watch::Sender::default(),
            })
        });
        let event_consumer = redis.clone().map(|redis| {
            Arc::new(EventConsumer {
                fingerprint: config.fingerprint.clone(),
                redis,
                roles: roles.clone(),
                queue: events.queue.clone(),
                snapshots: snapshots.clone(),
                local_cards: cards.as_ref().map(|cards| cards.local_cache().clone()),
                cursor: handover.stream_cursor.into(),
            })
        });
        let event_dispatcher = Arc::new(EventDispatcher {
            fingerprint: config.fingerprint.clone(),
            recheck_after: config.recheck_after,
            queue: events.queue.clone(),
            roles: roles.clone(),
            initial_role: roles.current(),
            commands: handover.commands.clone(),
            cards: cards.clone(),
        });

        let publisher = Publisher {
            config: config.clone(),
            error_log: error_log.clone(),
            roles: roles.clone(),
            snapshots: snapshots.clone(),
            previous_snapshots: handover.previous_snapshots,
            redis: redis.clone(),
            events: events.clone(),
        };
        let ranker = Arc::new(Ranker {
            config: config.clone(),
            metrics: metrics.clone(),
            error_log: error_log.clone(),
            source: source.clone(),
            change_forwarder: change_forwarder.clone(),
            roles: roles.clone(),
            tick: handover.ticker.tick.clone(),
            commands: handover.commands,
            snapshots: snapshots.clone(),
            events: events.clone(),
            publisher,
            source_errors: source_error_sender.clone(),
            handover: handover.ranker.into(),
        });
        let health_check = Arc::new(DatabaseHealthCheck {
            source: source.clone(),
            source_errors: source_error_sender,
        });
        let export = config.export.clone().map(|destination| {
            Arc::new(ExportTask {
                config: config.clone(),
                destination,
                health: HealthStatus::new("The export", error_log),
                snapshots: snapshots.clone(),
                roles: roles.clone(),
            })
        });

        // A handover stops these in this order. The ranker needs all the others to finish a
        // publication, and the dispatcher must outlive the tasks that push to its queue.
        let mut background_tasks = Supervisor::new(error_log);
        background_tasks.spawn_graceful("ranker", ranker.clone(), Ranker::run);
        background_tasks.spawn("lease", lease_manager.clone(), LeaseManager::run);
        background_tasks.spawn("change forwarder", change_forwarder.clone(), ChangeForwarder::run);
        background_tasks.spawn("event consumer", event_consumer.clone(), EventConsumer::run);
        background_tasks.spawn_graceful("event dispatcher", event_dispatcher, EventDispatcher::run);
        background_tasks.spawn("Redis sync", redis_sync, RedisSync::run);
        background_tasks.spawn("Bloom filter", bloom_filter_sync, BloomFilterSync::run);
        background_tasks.spawn("database health check", health_check, DatabaseHealthCheck::run);
        let mut request_tasks = Supervisor::new(error_log);
        request_tasks.spawn("lookup batcher", batcher.clone(), LookupBatcher::run);

        let status = StatusReporter {
            roles,
            source: source.clone(),
            batcher,
            redis,
            change_forwarder: change_forwarder.clone(),
            export: export.clone(),
            snapshot_writer: config.snapshot_dir.as_ref().map(|_| handover.snapshot_writer.clone()),
        };
        Self {
            config,
            metrics: metrics.clone(),
            error_log: error_log.clone(),
            snapshots,
            cards,
            events,
            status,
            source,
            snapshot_writer: handover.snapshot_writer,
            ticker: handover.ticker,
            ranker,
            lease_manager,
            event_consumer,
            change_forwarder,
            export,
            source_errors,
            background_tasks,
            request_tasks,
        }
    }
}
