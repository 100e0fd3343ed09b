#!/usr/bin/env bash
# Installs the baseline servers, then prints the tables of docs/performance.md. Needs Linux and two cores.
#
#   benches/run.sh [serve] [refresh] [rank] [live] [cards] [wide] [faults] [huge]
#
# With no names it runs all but the last two. All load stays on loopback.
# HOTLIST_BENCH_CSV names a file of real articles for `serve`: columns `title`, and `text` or `selftext`.
# HOTLIST_TEST_MYSQLD names a MySQL server to use in place of MariaDB.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/install.sh

need cc:build-essential openssl:openssl redis-server:redis-server mariadbd:mariadb-server \
  nginx:nginx-light varnishd:varnish wrk:wrk taskset:util-linux pgrep:procps

cargo bench --locked --bench suite -- "$@"
