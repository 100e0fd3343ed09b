//! A chaos test: three nodes serve continuous requests while random faults are injected into MySQL,
//! Redis and the nodes. The integration tests run it briefly, and the `faults` benchmark runs it
//! for ten minutes.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use super::clock::unix_time_millis;
use super::database::Database;
use super::fault_proxy::FaultProxy;
use super::http_client::HttpClient;
use super::mysql::MysqlServer;
use super::node::Node;
use super::process::Process;
use super::redis::RedisServer;
use super::settings::Settings;
use super::wait::wait_for;

/// The observations of one chaos run.
#[derive(Default)]
pub struct Report {
    pub fault_count: usize,
    pub request_count: usize,
    /// A description of each request that did not return 200.
    pub failed_requests: Vec<String>,
    /// A description of each response with a lower version than the previous one for the same list.
    pub version_regressions: Vec<String>,
    /// The number of articles that were hidden. Each round hides one.
    pub takedown_count: usize,
    /// How often a response contained a hidden article that every node had already removed.
    pub reappearance_count: usize,
    /// The latency of each request that was sent while Redis was paused or stalled.
    pub redis_hung_latencies_millis: Vec<f64>,
    /// For each round, the time from the end of its faults until every node served a fresh list.
    pub recovery_seconds: Vec<f64>,
    /// Resident megabytes and open files after each round, for node 0, which is never restarted.
    pub resource_samples: Vec<(f64, f64)>,
}

impl Report {
    /// Asserts that the run injected faults under load, and that no request failed, no version
    /// decreased and no hidden article reappeared.
    pub fn assert_no_failures(&self) {
        assert!(self.fault_count > 0 && self.request_count > 1000 && self.takedown_count > 0);
        assert_eq!(
            [&self.failed_requests[..], &self.version_regressions[..]],
            [&[] as &[String]; 2]
        );
        assert_eq!(self.reappearance_count, 0);
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// The process receives SIGKILL.
    Kill,
    /// The process receives SIGSTOP.
    Pause,
    /// The target's proxies close their connections.
    Disconnect,
    /// The target's proxies stop forwarding data.
    Stall,
    /// Redis is flushed, MySQL rotates its binlog, or a node receives SIGTERM.
    Graceful,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum FaultTarget {
    Mysql,
    Redis,
    Node(usize),
}

/// The servers, proxies and nodes under test.
struct Cluster {
    mysql: MysqlServer,
    redis: RedisServer,
    db: Database,
    mysql_proxy: FaultProxy,
    /// One proxy for each node, so that a single node can lose its connection to Redis.
    redis_proxies: [FaultProxy; 3],
    nodes: [Node; 3],
}

/// The state that the client threads and the fault injector thread share.
#[derive(Default)]
struct SharedState {
    report: Mutex<Report>,
    /// A client holds its node's lock for a whole request, so no node is stopped during a request.
    is_node_down: [Mutex<bool>; 3],
    is_redis_hung: AtomicBool,
    /// The ids of hidden articles that every node has removed from its list.
    removed_ids: Mutex<HashSet<String>>,
}

/// Starts a cluster and runs rounds of faults, chosen by `seed`, until `duration` has elapsed.
pub fn run(seed: u64, duration: Duration) -> Report {
    let (mut cluster, state, mut rng) =
        (Cluster::start(), SharedState::default(), Rng::with_seed(seed));
    let clients = cluster.nodes.each_ref().map(|node| node.public.clone());
    thread::scope(|scope| {
        let fault_injector = scope.spawn(|| {
            let started_at = Instant::now();
            while started_at.elapsed() < duration {
                cluster.run_round(&mut rng, &state);
            }
        });
        let fault_injector = std::sync::Arc::new(fault_injector);
        for (node_index, client) in clients.iter().enumerate() {
            let (fault_injector, state) = (fault_injector.clone(), &state);
            scope.spawn(move || {
                run_client(node_index, client, state, || fault_injector.is_finished())
            });
        }
    });
    state.report.into_inner()
}

/// Requests two lists alternately from one node until `should_stop` returns true, and records each
/// result in the report. Sends no requests while the node is stopped or paused.
fn run_client(
    node_index: usize,
    client: &HttpClient,
    state: &SharedState,
    should_stop: impl Fn() -> bool,
) {
    let paths = ["/ranking?limit=20", "/ranking?category=tech&limit=5"];
    // Not reset when the node restarts: versions must not decrease across a restart either.
    let mut last_versions = [0; 2];
    for path_index in (0..2).cycle().take_while(|_| !should_stop()) {
        thread::sleep(Duration::from_millis(2));
        let is_node_down = state.is_node_down[node_index].lock();
        if *is_node_down {
            continue;
        }
        let (removed_ids, is_redis_hung, started_at) =
            (state.removed_ids.lock().clone(), state.is_redis_hung.load(Relaxed), Instant::now());
        let result = client.send_request("GET", paths[path_index], &[], "");
        let latency_millis = started_at.elapsed().as_secs_f64() * 1000.0;
        let mut report = state.report.lock();
        report.request_count += 1;
        report.redis_hung_latencies_millis.extend(is_redis_hung.then_some(latency_millis));
        match result {
            Ok(response) if response.status == 200 => {
                let version = response.json()["version"].as_u64().unwrap();
                let previous_version = std::mem::replace(&mut last_versions[path_index], version);
                if version < previous_version {
                    let (round, tier) = (report.takedown_count, response.header("x-cache"));
                    report.version_regressions.push(format!(
                        "round {round}, node {node_index}: version {previous_version} to {version}, x-cache {tier}"
                    ));
                }
                report.reappearance_count +=
                    response.parse_ids().iter().filter(|id| removed_ids.contains(*id)).count();
            }
            failure => report
                .failed_requests
                .push(format!("node {node_index}: {:?}", failure.map(|response| response.text()))),
        }
    }
}

impl Cluster {
    /// Starts MySQL with 5,000 articles, Redis, and three nodes that connect through proxies.
    fn start() -> Self {
        // Commits are durable, so that killing MySQL cannot lose an acknowledged takedown.
        let (mysql, redis) = (
            MysqlServer::start(&["--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1"]),
            RedisServer::start(),
        );
        let (db, mysql_proxy) =
            (mysql.create_database().with_seed_data(5000), FaultProxy::start(mysql.port));
        let redis_proxies = [(); 3].map(|()| FaultProxy::start(redis.port));
        let settings = (Settings::new(&db).set("database.url", db.url_with_port(mysql_proxy.port)))
            .set("database.timeout", "5s")
            .set("ranking.schedule", "*/5 * * * * *")
            .set("ranking.snapshot_dir", "data")
            .with_binlog()
            .with_cards();
        let nodes = redis_proxies
            .each_ref()
            .map(|proxy| Node::start(&settings.clone().with_redis(proxy.port)));
        Self { mysql, redis, db, mysql_proxy, redis_proxies, nodes }
    }

    /// Hides the top article, injects one to three concurrent faults, clears them after a random
    /// delay, and waits until every node serves a fresh list without that article.
    fn run_round(&mut self, rng: &mut Rng, state: &SharedState) {
        let mut targets =
            [FaultTarget::Mysql, FaultTarget::Redis, FaultTarget::Node(rng.usize(..3))];
        rng.shuffle(&mut targets);
        let fault_count = rng.choice([1, 1, 2, 2, 3]).unwrap();
        let faults = targets[..fault_count].iter().map(|target| {
            // Node 0 gets only the first three kinds, so that a resource leak in it accumulates.
            let kinds =
                [Fault::Pause, Fault::Disconnect, Fault::Stall, Fault::Kill, Fault::Graceful];
            (*target, kinds[rng.usize(..if *target == FaultTarget::Node(0) { 3 } else { 5 })])
        });
        let faults: Vec<_> = faults.collect();

        let hidden_id = self.nodes[0].get_ids("").remove(0);
        self.db.hide_article(&hidden_id);
        thread::sleep(Duration::from_millis(rng.u64(..200)));
        faults.iter().for_each(|(target, fault)| self.inject_fault(*target, *fault, state));
        let hangs_redis = |fault: &(FaultTarget, Fault)| {
            matches!(fault, (FaultTarget::Redis, Fault::Pause | Fault::Stall))
        };
        state.is_redis_hung.store(faults.iter().any(hangs_redis), Relaxed);
        thread::sleep(Duration::from_millis(rng.u64(500..13_000)));
        state.is_redis_hung.store(false, Relaxed);
        faults.iter().for_each(|(target, fault)| self.clear_fault(*target, *fault, state));

        let cleared_at = unix_time_millis();
        let is_fresh = |node: &Node| {
            node.get("/ranking").parse_generated_at() > cleared_at
                && !node.get_ids("").contains(&hidden_id)
        };
        wait_for(&format!("fresh lists after {faults:?}"), || self.nodes.iter().all(is_fresh));
        state.removed_ids.lock().insert(hidden_id);
        let mut report = state.report.lock();
        report.recovery_seconds.push((unix_time_millis() - cleared_at) as f64 / 1000.0);
        report.fault_count += faults.len();
        report.takedown_count += 1;
        let process = &self.nodes[0].process;
        report
            .resource_samples
            .push((process.read_memory_megabytes("VmRSS"), process.count_open_files() as f64));
    }

    /// Returns the proxies that a network fault on `target` affects. For a node, that is the proxy
    /// between the node and Redis.
    fn get_proxies(&self, target: FaultTarget) -> &[FaultProxy] {
        match target {
            FaultTarget::Mysql => std::slice::from_ref(&self.mysql_proxy),
            FaultTarget::Redis => &self.redis_proxies,
            FaultTarget::Node(index) => &self.redis_proxies[index..=index],
        }
    }

    fn get_process(&mut self, target: FaultTarget) -> &mut Process {
        match target {
            FaultTarget::Mysql => &mut self.mysql.process,
            FaultTarget::Redis => &mut self.redis.process,
            FaultTarget::Node(index) => &mut self.nodes[index].process,
        }
    }

    /// Applies `fault` to `target`. If that stops or pauses a node, marks the node as down first.
    fn inject_fault(&mut self, target: FaultTarget, fault: Fault, state: &SharedState) {
        if let FaultTarget::Node(index) = target {
            *state.is_node_down[index].lock() = !matches!(fault, Fault::Disconnect | Fault::Stall);
        }
        match (fault, target) {
            (Fault::Kill, _) => self.get_process(target).kill(),
            (Fault::Pause, _) => self.get_process(target).send_signal("STOP"),
            (Fault::Disconnect, _) => {
                self.get_proxies(target).iter().for_each(FaultProxy::disconnect)
            }
            (Fault::Stall, _) => self.get_proxies(target).iter().for_each(FaultProxy::stall),
            (Fault::Graceful, FaultTarget::Mysql) => self.db.execute("FLUSH BINARY LOGS"),
            (Fault::Graceful, FaultTarget::Redis) => self.redis.execute("FLUSHALL"),
            (Fault::Graceful, FaultTarget::Node(index)) => self.nodes[index].stop(),
        }
    }

    /// Reverses [`Self::inject_fault`]: resumes or restarts the process, or restores the proxies.
    fn clear_fault(&mut self, target: FaultTarget, fault: Fault, state: &SharedState) {
        match (fault, target) {
            (Fault::Pause, _) => self.get_process(target).send_signal("CONT"),
            (Fault::Disconnect | Fault::Stall, _) => {
                self.get_proxies(target).iter().for_each(FaultProxy::restore)
            }
            (Fault::Kill, FaultTarget::Mysql) => self.mysql.restart(),
            (Fault::Kill, FaultTarget::Redis) => self.redis.restart(),
            (_, FaultTarget::Node(index)) => self.nodes[index].restart(),
            (Fault::Graceful, _) => {}
        }
        if let FaultTarget::Node(index) = target {
            *state.is_node_down[index].lock() = false;
        }
    }
}
