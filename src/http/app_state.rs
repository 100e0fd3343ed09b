//! The handles that routes use.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::http::HeaderMap;

use super::response::{JSON, ResponseBuilder};
use crate::cards::CardCache;
use crate::cluster::EventPublisher;
use crate::config::Config;
use crate::service::{Service, StatusReporter};
use crate::snapshot::SnapshotCache;
use crate::telemetry::{ErrorLog, Metrics, Tier};

/// The state of the routers. A reload swaps its content, and each request loads it once.
pub type SharedState = Arc<ArcSwap<AppState>>;

pub struct AppState {
    pub config: Arc<Config>,
    pub metrics: Arc<Metrics>,
    pub error_log: Arc<ErrorLog>,
    pub snapshots: Arc<SnapshotCache>,
    pub cards: Option<Arc<CardCache>>,
    pub events: EventPublisher,
    pub status: StatusReporter,
}

impl AppState {
    pub fn new(service: &Service) -> Self {
        Self {
            config: service.config.clone(),
            metrics: service.metrics.clone(),
            error_log: service.error_log.clone(),
            snapshots: service.snapshots.clone(),
            cards: service.cards.clone(),
            events: service.events.clone(),
            status: service.status.clone(),
        }
    }

    /// Starts a JSON response with `http.cache_control`, and with `tier` as its `x-cache`.
    pub(super) fn new_json_response(
        &self,
        request_headers: HeaderMap,
        tier: Tier,
    ) -> ResponseBuilder<'_> {
        let cache_control = &self.config.cache_control;
        ResponseBuilder { request_headers, content_type: JSON, cache_control, tier: Some(tier) }
    }
}
