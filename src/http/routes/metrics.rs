//! `GET /metrics`.

use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::http::app_state::{AppState, SharedState};
use crate::runtime::unix_time_millis;
use crate::telemetry::ComponentState;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Returns the metrics in the OpenMetrics text format.
pub async fn get_metrics(State(state): State<SharedState>) -> impl IntoResponse {
    let state = state.load();
    let mut registry = state.metrics.build_registry();
    register_state_gauges(&mut registry, &state);
    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a String cannot fail");
    ([(CONTENT_TYPE, OPEN_METRICS), (CACHE_CONTROL, "no-store")], text)
}

/// Registers the gauges that are computed from `state` at the time of the scrape.
fn register_state_gauges(registry: &mut Registry, state: &AppState) {
    let snapshot = state.snapshots.get_current_snapshot();
    let ages = state.config.articles.boards.iter().enumerate().filter_map(|(index, board)| {
        let list = snapshot.as_ref()?.get_list((index, None))?;
        Some((board.name.as_str(), (unix_time_millis() - list.generated_at) as f64 / 1000.0))
    });
    let help = "The age of each board's overall list";
    register_gauge_family(registry, "board_age_seconds", help, "board", ages);

    let role_name = state.status.get_role_name();
    let roles = ["holder", "follower", "solo"].map(|name| (name, name == role_name));
    register_gauge_family(registry, "role", "1 for this node's role", "role", roles);

    let components = (state.status.get_component_states().into_iter())
        .filter(|(_, state)| !matches!(state, ComponentState::Off | ComponentState::Standby))
        .map(|(name, state)| (name, state != ComponentState::Down));
    let help = "1 if a component that this node uses works";
    register_gauge_family(registry, "up", help, "part", components);

    let help = "1 while requests do not wait for this server";
    register_gauge_family(
        registry,
        "breaker_open",
        help,
        "server",
        state.status.get_breaker_states(),
    );

    let cache_bytes: Gauge = Gauge::default();
    cache_bytes
        .set(state.cards.as_ref().map_or(0, |cards| cards.local_cache().size_bytes() as i64));
    registry.register("card_cache_bytes", "The size of the local card cache", cache_bytes);
}

/// Registers the metric `name`, with one gauge for each pair of label value and number in
/// `samples`.
fn register_gauge_family<'a>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    label_name: &'static str,
    samples: impl IntoIterator<Item = (&'a str, impl Into<f64>)>,
) {
    let family = Family::<[(&str, String); 1], Gauge<f64, AtomicU64>>::default();
    for (label_value, number) in samples {
        family.get_or_create(&[(label_name, label_value.to_owned())]).set(number.into());
    }
    registry.register(name, help, family);
}
