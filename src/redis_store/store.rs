//! The handle to Redis: its connections, its key names and its health.

use std::sync::Arc;
use std::time::Duration;

use super::connection::{COMMAND_TIMEOUT, ReconnectingConnection};
use super::keys::Keys;
use crate::config::{Config, Redis};
use crate::resilience::CircuitBreaker;
use crate::telemetry::{ErrorLog, HealthStatus};

/// The TTL of the snapshot, the Bloom filter and the event stream, in milliseconds.
pub const RETENTION_MILLIS: u64 = 86_400_000;
/// The timeout of a card command. It is short, because a request waits for the reply.
pub const CARD_TIMEOUT: Duration = Duration::from_millis(250);

pub struct RedisStore {
    /// Whether Redis replies. While it does not, no request waits for it.
    pub health: Arc<HealthStatus>,
    /// Whether Redis accepts writes, which it does not at `maxmemory`.
    pub write_health: HealthStatus,
    /// While this is open, events are delivered locally without trying Redis.
    pub breaker: Arc<CircuitBreaker>,
    pub(super) keys: Keys,
    pub(super) error_log: Arc<ErrorLog>,
    // Separate connections, so that a large snapshot never delays a lease renewal or a card.
    pub(super) control_connection: ReconnectingConnection,
    pub(super) bulk_connection: ReconnectingConnection,
    pub(super) card_connection: ReconnectingConnection,
}

impl RedisStore {
    /// Creates the store. Each connection is opened on first use.
    pub fn new(redis: &Redis, config: &Config, error_log: &Arc<ErrorLog>) -> Self {
        let name = format!("Redis at {}", redis.topology.address());
        let health = Arc::new(HealthStatus::new(&name, error_log));
        let breaker = Arc::default();
        let new_connection =
            |timeout| ReconnectingConnection::new(&redis.topology, &health, &breaker, timeout);
        Self {
            write_health: HealthStatus::new(format_args!("Writing to {name}"), error_log),
            keys: Keys::new(&redis.prefix, config),
            error_log: error_log.clone(),
            control_connection: new_connection(COMMAND_TIMEOUT),
            bulk_connection: new_connection(COMMAND_TIMEOUT),
            card_connection: new_connection(CARD_TIMEOUT),
            health,
            breaker,
        }
    }
}

/// Builds an `EVAL` command, to which the caller adds the script's arguments. `EVALSHA` is not
/// used, because `SCRIPT LOAD` needs every node of a cluster to be up.
pub fn build_script_command(script: &str, keys: &[&str]) -> redis::Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(script).arg(keys.len()).arg(keys);
    command
}
