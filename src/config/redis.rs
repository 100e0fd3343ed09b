//! Parses the `[redis]` section.

use anyhow::{Context, Result, anyhow, bail, ensure};
use redis::{ConnectionInfo, IntoConnectionInfo};

use super::file;
use super::urls::{parse_server_url, split_scheme};

#[derive(Clone)]
pub struct Redis {
    pub topology: Topology,
    /// The start of every key.
    pub prefix: String,
}

#[derive(Clone)]
pub enum Topology {
    Single(Box<ConnectionInfo>),
    Sentinel { sentinels: Vec<ConnectionInfo>, master: String },
    Cluster(Vec<ConnectionInfo>),
}

impl Redis {
    /// Returns `None` if `redis.enabled` is `false`.
    pub(super) fn from_settings(redis: &file::Redis) -> Result<Option<Self>> {
        if redis.enabled == Some(false) {
            return Ok(None);
        }
        let parse_servers =
            |urls: Vec<&str>| urls.into_iter().map(parse_server).collect::<Result<Vec<_>>>();
        let sentinels = parse_servers(redis.sentinels.to_items()).context("redis.sentinels")?;
        let cluster = parse_servers(redis.cluster.to_items()).context("redis.cluster")?;
        let topology = match (&redis.url, &sentinels[..], &redis.master, &cluster[..]) {
            (Some(url), [], None, []) => {
                Topology::Single(Box::new(parse_server(url).context("redis.url")?))
            }
            (None, [_, ..], Some(master), []) => {
                Topology::Sentinel { sentinels, master: master.trim().to_owned() }
            }
            (None, [], None, [_, ..]) => Topology::Cluster(cluster),
            _ => bail!(
                "redis: set either redis.url, or redis.sentinels with redis.master, or redis.cluster"
            ),
        };
        let prefix = redis.prefix.as_deref().unwrap_or("ranking").trim();
        ensure!(
            !prefix.is_empty() && !prefix.contains(['{', '}']),
            "redis.prefix: must not be empty or hold braces, which Redis Cluster reads as a hash tag"
        );
        Ok(Some(Self { topology, prefix: prefix.to_owned() }))
    }

    /// Whether `other` has the same servers, database number and prefix, and so the same keys.
    /// Credentials may differ.
    pub fn has_same_keyspace(&self, other: &Self) -> bool {
        let identify = |Self { topology, prefix }: &Self| {
            let master = match topology {
                Topology::Sentinel { master, .. } => Some(master.clone()),
                Topology::Single(_) | Topology::Cluster(_) => None,
            };
            let database_number = topology.servers()[0].redis_settings().db();
            (topology.address(), master, database_number, prefix.clone())
        };
        identify(self) == identify(other)
    }
}

impl Topology {
    /// The comma-separated addresses of the configured servers, without credentials.
    pub fn address(&self) -> String {
        self.servers().iter().map(|server| server.addr().to_string()).collect::<Vec<_>>().join(", ")
    }

    fn servers(&self) -> &[ConnectionInfo] {
        match self {
            Self::Single(server) => std::slice::from_ref(&**server),
            Self::Sentinel { sentinels: servers, .. } | Self::Cluster(servers) => servers,
        }
    }
}

fn parse_server(text: &str) -> Result<ConnectionInfo> {
    let url = match split_scheme(text).0.as_str() {
        "redis" | "rediss" | "valkey" | "valkeys" => parse_server_url(text)?.to_string(),
        "unix" | "redis+unix" => text.trim().to_owned(),
        _ => bail!("must start with redis://, rediss:// for TLS, or unix://"),
    };
    let server = url.into_connection_info().map_err(|error| anyhow!("{error}"))?;
    Ok(server.set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true)))
}
