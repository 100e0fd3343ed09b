# Two nodes behind nginx on http://127.0.0.1:8080, over generated articles: `docker compose up`.
# The passwords are examples, and only nginx is published. See docs/deployment.md.

x-hotlist: &hotlist
  image: ${HOTLIST_IMAGE:-hotlist:local}
  pull_policy: never # `seed` builds it
  read_only: true
  cap_drop: [ALL]

x-node: &node
  <<: *hotlist
  restart: unless-stopped
  stop_grace_period: 15s
  environment:
    HOTLIST__ADMIN__LISTEN: 0.0.0.0:8081
    HOTLIST__ADMIN__TOKEN: ${HOTLIST_ADMIN_TOKEN:-}
    HOTLIST__DATABASE__URL: mysql://reader:reader-password@mysql:3306/hotlist
    HOTLIST__REDIS__URL: redis://redis:6379
    HOTLIST__LIVE__BINLOG__ARTICLES: id
    HOTLIST__LIVE__BINLOG__INTERACTIVES: biz_id
    HOTLIST__EXPORT__URL: file:///var/www/export
    HOTLIST__RANKING__SNAPSHOT_DIR: /var/lib/hotlist
    # Nothing is published after the seed, so the shipped 7 days would empty the list in a week.
    HOTLIST__BOARDS__HOT__WINDOW: 3650d
  depends_on:
    seed: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  mysql:
    image: ${MYSQL_IMAGE:-mysql:8.4.6}
    restart: unless-stopped
    stop_grace_period: 1m # it gives binlog readers about 10 s
    command: --log-bin=binlog --binlog-expire-logs-seconds=86400
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: hotlist
      MYSQL_USER: owner
      MYSQL_PASSWORD: owner-password
    volumes:
      - mysql:/var/lib/mysql
      - ./deploy/reader.sql:/docker-entrypoint-initdb.d/reader.sql:ro
    healthcheck:
      # Over TCP, because the server that runs the first-start scripts has only a socket.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --user=reader, --password=reader-password]
      interval: 2s
      start_period: 5m

  redis:
    image: ${REDIS_IMAGE:-redis:7.4.6}
    restart: unless-stopped
    # An evicted lease would make two holders. Nothing is saved: the holder fills Redis again.
    command: [redis-server, --maxmemory, 256mb, --maxmemory-policy, noeviction, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      start_period: 1m

  seed:
    <<: *hotlist
    build:
      context: .
      args:
        RUST_IMAGE: ${RUST_IMAGE:-rust:1.100.1-bookworm}
        DEBIAN_IMAGE: ${DEBIAN_IMAGE:-debian:12.12-slim}
    entrypoint: [sh, -c]
    command: ["hotlist migrate && hotlist seed --articles ${HOTLIST_ARTICLES:-10000} --if-empty"]
    environment:
      HOTLIST__DATABASE__URL: mysql://owner:owner-password@mysql:3306/hotlist
    healthcheck: { disable: true }
    depends_on:
      mysql: { condition: service_healthy }

  node1:
    <<: *node
    volumes: ["node1:/var/lib/hotlist", "export:/var/www/export"]

  node2:
    <<: *node
    volumes: ["node2:/var/lib/hotlist", "export:/var/www/export"]

  nginx:
    image: ${NGINX_IMAGE:-nginx:1.28.0-bookworm}
    restart: unless-stopped
    command: [bash, /etc/nginx/start.sh, node1, node2]
    # No outside server gets to answer for a stopped node's name.
    dns: 127.0.0.1
    ports: ["127.0.0.1:${HOTLIST_PORT:-8080}:8080"]
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
      - ./deploy/nginx-start.sh:/etc/nginx/start.sh:ro
      - export:/var/www/export:ro
    depends_on:
      node1: { condition: service_healthy }
      node2: { condition: service_healthy }

volumes:
  mysql:
  node1:
  node2:
  export:
