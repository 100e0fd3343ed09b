#!/usr/bin/env bash
# Installs the servers that the tests start, then runs the tests. Arguments go to both test binaries.
# With HOTLIST_TEST_MYSQLD=/path/to/mysqld they run on that MySQL in place of MariaDB.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/install.sh

need cc:build-essential openssl:openssl redis-server:redis-server redis-sentinel:redis-sentinel \
  mariadbd:mariadb-server

cargo test --locked --lib -- "$@"
# The tests mostly wait for servers, so more of them than there are cores can run at once.
cargo test --locked --test it -- --test-threads "${RUST_TEST_THREADS:-6}" "$@"
