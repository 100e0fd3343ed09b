//! A connection to the current Redis master, with a timeout on every command.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::sentinel::{Sentinel, SentinelNodeConnectionInfo};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, RedisError,
    RedisResult, TlsMode, Value,
};
use tokio::sync::Mutex;

use crate::config::Topology;
use crate::resilience::{CircuitBreaker, with_timeout};
use crate::telemetry::HealthStatus;

pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Opens a connection on demand, and discards it after a timeout or a connection error. The redis
/// crate itself would keep a hung connection, or one to a demoted master.
pub struct ReconnectingConnection {
    topology: Topology,
    health: Arc<HealthStatus>,
    breaker: Arc<CircuitBreaker>,
    default_timeout: Duration,
    current: Mutex<Option<Arc<Connection>>>,
}

enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl ReconnectingConnection {
    /// The result of every command is recorded in `health` and `breaker`.
    pub fn new(
        topology: &Topology,
        health: &Arc<HealthStatus>,
        breaker: &Arc<CircuitBreaker>,
        default_timeout: Duration,
    ) -> Self {
        Self {
            topology: topology.clone(),
            health: health.clone(),
            breaker: breaker.clone(),
            default_timeout,
            current: Mutex::default(),
        }
    }

    /// Creates a separate connection with the same settings.
    pub fn new_connection(&self) -> Self {
        Self::new(&self.topology, &self.health, &self.breaker, self.default_timeout)
    }

    /// Sends `command` with the default timeout, and decodes the reply.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.query_with_timeout(self.default_timeout, command).await
    }

    /// Sends `command` and decodes the reply. `timeout` does not include the time to connect.
    pub async fn query_with_timeout<T: FromRedisValue>(
        &self,
        timeout: Duration,
        command: &Cmd,
    ) -> Result<T> {
        let connection =
            self.get_connection().await.inspect_err(|error| self.record_failure(error))?;
        let send =
            async { Ok(with_timeout("a command", timeout, connection.send(command)).await??) };
        let result: Result<Value> = send.await;
        match result {
            Err(error) if !error.downcast_ref().is_some_and(is_command_error) => {
                if let Ok(mut current) = self.current.try_lock() {
                    current.take_if(|current| Arc::ptr_eq(current, &connection));
                }
                self.record_failure(&error);
                Err(error)
            }
            reply => {
                self.breaker.record_success();
                self.health.record_success();
                Ok(T::from_redis_value(reply?)?)
            }
        }
    }

    /// Returns the current connection, or opens one.
    async fn get_connection(&self) -> Result<Arc<Connection>> {
        let timeout = match self.topology {
            Topology::Single(_) => CONNECT_TIMEOUT,
            // Finding the master takes several round trips, some of them to dead servers.
            Topology::Sentinel { .. } | Topology::Cluster(_) => 3 * CONNECT_TIMEOUT,
        };
        let connect = async {
            let mut current = self.current.lock().await;
            if let Some(connection) = &*current {
                return Ok(connection.clone());
            }
            Ok(current.insert(Arc::new(Connection::open(&self.topology).await?)).clone())
        };
        with_timeout("connecting", timeout, connect).await?
    }

    fn record_failure(&self, error: &anyhow::Error) {
        self.breaker.record_failure();
        // Only the outermost message, because the redis crate's already includes its cause.
        self.health.record_failure(error.to_string());
    }
}

impl Connection {
    async fn open(topology: &Topology) -> RedisResult<Self> {
        let client = match topology {
            Topology::Single(server) => Client::open((**server).clone())?,
            Topology::Sentinel { sentinels, master } => find_master(sentinels, master).await?,
            Topology::Cluster(nodes) => {
                let builder = ClusterClient::builder(nodes.clone())
                    .connection_timeout(CONNECT_TIMEOUT / 2)
                    .retries(2)
                    .min_retry_wait(20)
                    .max_retry_wait(100)
                    .tcp_settings(nodes[0].tcp_settings().clone());
                return builder.build()?.get_async_connection().await.map(Self::Cluster);
            }
        };
        let settings = AsyncConnectionConfig::new().set_response_timeout(None);
        client.get_multiplexed_async_connection_with_config(&settings).await.map(Self::Single)
    }

    async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        match self {
            Self::Single(connection) => command.query_async(&mut connection.clone()).await,
            Self::Cluster(connection) => command.query_async(&mut connection.clone()).await,
        }
    }
}

/// Queries `sentinels` for the master called `master_name`, and returns a client for it.
///
/// The credentials and database number in the first sentinel's URL are those of the master. A
/// sentinel may require the same credentials or none, so both are tried.
async fn find_master(sentinels: &[ConnectionInfo], master_name: &str) -> RedisResult<Client> {
    let first_sentinel = &sentinels[0];
    let mut master_settings = SentinelNodeConnectionInfo::default()
        .set_redis_connection_info(first_sentinel.redis_settings().clone())
        .set_tcp_settings(first_sentinel.tcp_settings().clone());
    if let ConnectionAddr::TcpTls { insecure, .. } = first_sentinel.addr() {
        let tls_mode = if *insecure { TlsMode::Insecure } else { TlsMode::Secure };
        master_settings = master_settings.set_tls_mode(tls_mode);
    }
    let sentinel_logins = sentinels.iter().flat_map(|sentinel| {
        let login = sentinel.redis_settings();
        let with_password = login.password().map(|_| login.clone().set_db(0));
        let logins = [Some(Default::default()), with_password].into_iter().flatten();
        logins.map(|login| sentinel.clone().set_redis_settings(login))
    });
    // The queries run concurrently, so that a hung sentinel causes no delay.
    let master_settings = Some(&master_settings);
    let queries = sentinel_logins.map(|sentinel| {
        Box::pin(async move {
            Sentinel::build(vec![sentinel])?.async_master_for(master_name, master_settings).await
        })
    });
    futures_util::future::select_ok(queries).await.map(|(client, _)| client)
}

/// Whether `error` is a working master's rejection of one command, so that the connection is
/// still usable.
fn is_command_error(error: &RedisError) -> bool {
    const UNAVAILABLE_CODES: [&str; 7] =
        ["READONLY", "LOADING", "MASTERDOWN", "CLUSTERDOWN", "NOAUTH", "BUSY", "UNBLOCKED"];
    // For an error inside a script, Redis 6 replies with ERR and puts the real code in the detail.
    let has_code = |code: &str| {
        error.code() == Some(code) || error.detail().is_some_and(|detail| detail.contains(code))
    };
    error.code().is_some() && !UNAVAILABLE_CODES.into_iter().any(has_code)
}
