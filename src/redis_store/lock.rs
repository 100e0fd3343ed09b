//! A distributed lock with a TTL: a random token under a key. It implements the lease and the
//! locks on card loads.

use std::time::Duration;

use anyhow::Result;
use redis::Cmd;

use super::connection::ReconnectingConnection;
use super::store::{RedisStore, build_script_command};

/// Arguments: the token and the TTL in milliseconds. A value that cannot be a live lock, because
/// of its type or its TTL, is replaced; otherwise the lock could never be acquired.
const ACQUIRE_SCRIPT: &str = r"
local owner, ttl = redis.pcall('GET', KEYS[1]), redis.call('PTTL', KEYS[1])
local is_live = type(owner) == 'string' and ttl >= 0 and ttl <= 2 * ARGV[2]
if is_live and owner ~= ARGV[1] then return 'busy' end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return (owner and not is_live) and 'replaced' or 'acquired'";

/// The first line of every script that only the lock's owner may run.
const OWNERSHIP_CHECK: &str = "if redis.pcall('GET', KEYS[1]) ~= ARGV[1] then return false end";

/// A key and the token that identifies this owner. Creating one does not acquire it.
pub struct Lock {
    key: String,
    token: String,
    ttl: Duration,
    is_lease: bool,
}

impl Lock {
    fn new(key: String, ttl: Duration, is_lease: bool) -> Self {
        let mut token = [0; 16];
        let filled = rustls::crypto::aws_lc_rs::default_provider().secure_random.fill(&mut token);
        filled.expect("the system has a source of randomness");
        Self { key, token: format!("{:032x}", u128::from_le_bytes(token)), ttl, is_lease }
    }

    /// Builds a command that runs `script` only while this lock is held, and otherwise returns
    /// nil. The lock's key and token are `KEYS[1]` and `ARGV[1]`; `other_key` is `KEYS[2]`.
    pub(super) fn build_fenced_command(&self, script: &str, other_key: Option<&str>) -> Cmd {
        let keys: Vec<&str> = [self.key.as_str()].into_iter().chain(other_key).collect();
        let mut command = build_script_command(&format!("{OWNERSHIP_CHECK}\n{script}"), &keys);
        command.arg(&self.token);
        command
    }
}

impl RedisStore {
    pub fn new_lease_lock(&self, ttl: Duration) -> Lock {
        Lock::new(self.keys.lease.clone(), ttl, true)
    }

    pub fn new_card_lock(&self, id: &str, ttl: Duration) -> Lock {
        Lock::new(self.keys.format_card_lock_key(id), ttl, false)
    }

    /// Tries to acquire `lock` without waiting. Returns `false` if another owner holds it.
    pub async fn acquire_lock(&self, lock: &Lock) -> Result<bool> {
        let mut command = build_script_command(ACQUIRE_SCRIPT, &[&lock.key]);
        command.arg(&lock.token).arg(lock.ttl.as_millis() as u64);
        let reply: String = self.select_connection(lock).query(&command).await?;
        if reply == "replaced" {
            self.error_log.warn(format!("replaced foreign data under {:?} in Redis", lock.key));
        }
        Ok(reply != "busy")
    }

    /// Resets the TTL of `lock`. Returns `false` if it has expired, even if it is now free.
    pub async fn renew_lock(&self, lock: &Lock) -> Result<bool> {
        let script = "return redis.call('PEXPIRE', KEYS[1], ARGV[2])";
        let mut command = lock.build_fenced_command(script, None);
        self.select_connection(lock).query(command.arg(lock.ttl.as_millis() as u64)).await
    }

    /// Releases `lock`. Returns `false` if it was not held.
    pub async fn release_lock(&self, lock: &Lock) -> Result<bool> {
        let command = lock.build_fenced_command("return redis.call('DEL', KEYS[1])", None);
        self.select_connection(lock).query(&command).await
    }

    /// Whether any node holds the lease.
    pub async fn has_lease_holder(&self) -> Result<bool> {
        self.control_connection.query(redis::cmd("EXISTS").arg(&self.keys.lease)).await
    }

    fn select_connection(&self, lock: &Lock) -> &ReconnectingConnection {
        if lock.is_lease { &self.control_connection } else { &self.card_connection }
    }
}
