//! Redis deployment types: TLS with a password, Sentinel, and Cluster.

use crate::support::{
    Database, Node, PASSWORD, RedisServer, Settings, find_free_port, find_program,
    generate_certificates, wait_for, wait_for_holder,
};

/// Hides article `id` and invalidates it on the follower, then asserts that both nodes remove it
/// from the list and the card cache. This exercises the event stream, the lists and the cards in
/// Redis.
fn assert_takedown_propagates(db: &Database, nodes: &[Node], id: i64) {
    let card_path = format!("/articles/{id}");
    wait_for("every node to connect to Redis", || {
        nodes.iter().all(|node| node.get_status()["redis"] == "up")
    });
    let follower = &nodes[1 - wait_for_holder(nodes)];
    assert!(nodes.iter().all(|node| node.get(&card_path).status == 200));
    db.hide_article(id);
    wait_for("the invalidation to be accepted", || {
        follower.post("/invalidate", &format!("{{\"ids\": [{id}, 1, 2]}}")).status == 202
    });
    for node in nodes {
        wait_for("the hidden article to leave the list and the card cache", || {
            !node.get_ids("").contains(&id.to_string()) && node.get(&card_path).status == 404
        });
    }
    wait_for_holder(nodes);
}

/// Starts two nodes with `settings` and with cards enabled.
fn start_two_nodes(settings: Settings) -> [Node; 2] {
    [(); 2].map(|()| Node::start(&settings.clone().with_cards()))
}

#[test]
fn nodes_connect_to_redis_with_tls_and_a_password() {
    let (db, directory, port) =
        (Database::create_mysql().with_articles(5), tempfile::tempdir().unwrap(), find_free_port());
    generate_certificates(directory.path());
    let path = directory.path().display();
    let tls_config = format!(
        "tls-port {port}\ntls-cert-file {path}/cert.pem\ntls-key-file {path}/key.pem\ntls-auth-clients no\nrequirepass {PASSWORD}"
    );
    let _redis = RedisServer::start_with_config("redis-server", &tls_config);
    let settings_with_password = |password: &str| {
        let settings =
            Settings::new(&db).set("redis.url", format!("rediss://:{password}@127.0.0.1:{port}/3"));
        settings.set_env("SSL_CERT_FILE", format!("{path}/ca.pem"))
    };
    assert_takedown_propagates(&db, &start_two_nodes(settings_with_password(PASSWORD)), 5);

    let unauthenticated_node = Node::start(&settings_with_password(&format!("{PASSWORD}x")));
    assert_eq!(
        [&unauthenticated_node.get_status()["role"], &unauthenticated_node.get_status()["redis"]],
        ["solo", "down"]
    );
    assert!(
        !unauthenticated_node.process.read_log().contains(PASSWORD)
            && !unauthenticated_node.get_status().to_string().contains(PASSWORD)
    );
}

#[test]
fn nodes_reconnect_after_sentinel_failover() {
    let db = Database::create_mysql().with_articles(5);
    let acl_config = format!("user site on >{PASSWORD} ~* &* +@all");
    let mut master = RedisServer::start_with_config("redis-server", &acl_config);
    let replica = RedisServer::start_with_config(
        "redis-server",
        &format!("{acl_config}\nreplicaof 127.0.0.1 {}", master.port),
    );
    wait_for("the replica to connect to the master", || {
        replica.query::<String>("INFO replication").contains("master_link_status:up")
    });
    let sentinel_config = format!(
        "sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000",
        master.port
    );
    let sentinel = RedisServer::start_with_config("redis-sentinel", &sentinel_config);
    wait_for("the sentinel to discover the replica", || {
        sentinel.query::<String>("INFO sentinel").contains("slaves=1")
    });

    // The first sentinel URL is unreachable, and the second sentinel requires no authentication.
    let sentinel_urls = [find_free_port(), sentinel.port]
        .map(|port| format!("redis://site:{PASSWORD}@127.0.0.1:{port}"));
    let nodes = start_two_nodes(
        Settings::new(&db).set("redis.sentinels", sentinel_urls).set("redis.master", "main"),
    );
    assert_takedown_propagates(&db, &nodes, 5);
    master.process.kill();
    wait_for("the nodes to use the new master", || replica.get_call_count("eval") > 10);
    assert_takedown_propagates(&db, &nodes, 4);
}

#[test]
fn nodes_reconnect_after_cluster_failover() {
    let db = Database::create_mysql().with_articles(5);
    let start_member = |()| {
        RedisServer::start_with_config(
            "redis-server",
            &format!(
                "cluster-enabled yes\ncluster-node-timeout 2000\ncluster-port {}",
                find_free_port()
            ),
        )
    };
    let mut members = Vec::from([(); 6].map(start_member));
    let mut create_command = find_program("redis-cli");
    create_command
        .args(["--cluster", "create"])
        .args(members.iter().map(|member| format!("127.0.0.1:{}", member.port)));
    assert!(
        create_command
            .args(["--cluster-replicas", "1", "--cluster-yes"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let is_master =
        |member: &RedisServer| member.query::<String>("INFO replication").contains("role:master");
    wait_for("the cluster to form with three connected replicas", || {
        members.iter().all(|member| {
            member.query::<String>("CLUSTER INFO").contains("cluster_state:ok")
                && member.query::<String>("CLUSTER NODES").matches("slave").count() == 3
                && (is_master(member)
                    || member.query::<String>("INFO replication").contains("link_status:up"))
        })
    });

    let nodes = start_two_nodes(
        Settings::new(&db)
            .set("redis.cluster", members.iter().map(RedisServer::url).collect::<Vec<_>>()),
    );
    assert_takedown_propagates(&db, &nodes, 5);
    let is_master_with_lists =
        |member: &RedisServer| is_master(member) && !member.find_keys("*top_n*").is_empty();
    let paused_master = members.remove(members.iter().position(is_master_with_lists).unwrap());
    paused_master.process.send_signal("STOP");
    wait_for("the nodes to use the new master", || {
        members
            .iter()
            .any(|member| is_master_with_lists(member) && member.get_call_count("eval") > 10)
    });
    assert_takedown_propagates(&db, &nodes, 4);
}
