#!/bin/bash
# nginx-start.sh NODE...: runs nginx, and keeps its list of the nodes' addresses current.
# Before 1.27.3, nginx resolves an upstream's hostname only once, and fails to start if it cannot.
set -eu

nodes=("$@")
declare -A addresses

# Resolves each node's hostname into `addresses`, and succeeds if any address changed. A stopped
# node keeps its last address, which avoids a reload.
resolve_nodes() {
    local node address status=1
    for node in "${nodes[@]}"; do
        # Docker's DNS server may never respond for a stopped container.
        read -r address _ < <(timeout 1 getent ahostsv4 "$node") || continue
        [[ $address != "${addresses[$node]-}" ]] || continue
        addresses[$node]=$address
        status=0
    done
    return $status
}

# Writes an nginx `server` directive for each resolved address.
write_upstream_servers() {
    local address
    # nginx rejects an upstream block with no servers.
    ((${#addresses[@]})) || echo "server 127.0.0.1:1 down;"
    for address in "${addresses[@]}"; do
        echo "server $address:8080 max_fails=1 fail_timeout=3s;"
    done
} >/run/hotlist-nodes.conf

addresses=()
resolve_nodes || true
write_upstream_servers
while sleep 1; do
    if resolve_nodes; then
        write_upstream_servers
        kill -HUP $$
    fi
done &
exec nginx -g 'daemon off;'
