//! Reports the role of a service and the state of its components, for `/status` and `/metrics`.

use std::sync::Arc;

use crate::cluster::{ChangeForwarder, RoleWatch};
use crate::export::ExportTask;
use crate::redis_store::RedisStore;
use crate::snapshot::SnapshotWriter;
use crate::source::{LookupBatcher, Source};
use crate::telemetry::ComponentState;

/// Each optional field is `None` if the config does not use that component.
#[derive(Clone)]
pub struct StatusReporter {
    pub(super) roles: RoleWatch,
    pub(super) source: Arc<Source>,
    pub(super) batcher: Option<Arc<LookupBatcher>>,
    pub(super) redis: Option<Arc<RedisStore>>,
    pub(super) change_forwarder: Option<Arc<ChangeForwarder>>,
    pub(super) export: Option<Arc<ExportTask>>,
    pub(super) snapshot_writer: Option<Arc<SnapshotWriter>>,
}

impl StatusReporter {
    pub fn get_role_name(&self) -> &'static str {
        self.roles.current().name()
    }

    /// Returns the public name and the state of each component.
    pub fn get_component_states(&self) -> [(&'static str, ComponentState); 5] {
        let to_state = |is_failing| match is_failing {
            None => ComponentState::Off,
            Some(true) => ComponentState::Down,
            Some(false) => ComponentState::Up,
        };
        let is_redis_failing = self
            .redis
            .as_ref()
            .map(|redis| redis.health.is_failing() || redis.write_health.is_failing());
        [
            ("mysql", to_state(Some(self.source.health.is_failing()))),
            ("redis", to_state(is_redis_failing)),
            (
                "binlog",
                self.change_forwarder.as_ref().map_or(ComponentState::Off, |feed| feed.get_state()),
            ),
            ("export", to_state(self.export.as_ref().map(|export| export.health.is_failing()))),
            ("disk", to_state(self.snapshot_writer.as_ref().map(|disk| disk.health.is_failing()))),
        ]
    }

    /// Returns the public name of each server in use, and whether requests currently skip it.
    pub fn get_breaker_states(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let database =
            self.batcher.as_ref().map_or(&self.source.breaker, |batcher| &batcher.breaker);
        let redis = self.redis.as_ref().map(|redis| ("redis", redis.health.is_failing()));
        [("mysql", database.is_open())].into_iter().chain(redis)
    }
}
