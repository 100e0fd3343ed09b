//! Helpers for several nodes that share one Redis.

use super::clock::unix_time_millis;
use super::node::Node;
use super::wait::wait_for;

/// Returns each node's role from `GET /status`: `holder` if it holds the ranking lease, `follower`
/// if another node does, or `solo` if it ranks without Redis.
pub fn get_roles(nodes: &[Node]) -> Vec<String> {
    nodes.iter().map(|node| node.get_status()["role"].as_str().unwrap().to_owned()).collect()
}

/// Waits until one node holds the lease and all the others are followers, and returns its index.
#[track_caller]
pub fn wait_for_holder(nodes: &[Node]) -> usize {
    let mut holder_index = None;
    wait_for("exactly one lease holder", || {
        let roles = get_roles(nodes);
        holder_index = roles.iter().position(|role| role == "holder");
        holder_index.is_some()
            && roles.iter().filter(|role| *role == "follower").count() == nodes.len() - 1
    });
    holder_index.unwrap()
}

/// Waits until every node serves a list that was generated after this call began. Panics if any
/// request fails in the meantime.
#[track_caller]
pub fn wait_for_fresh_lists(nodes: &[Node]) {
    let started_at = unix_time_millis();
    wait_for("every node to serve a newly generated list", || {
        nodes.iter().all(|node| node.get("/ranking").parse_generated_at() > started_at)
    });
}
