#!/usr/bin/env bash
# Runs the Dockerfile and docker-compose.yml, and stops the services one by one under load.
#
#   tests/compose.sh              on stand-in images, which needs root on Debian 12
#   tests/compose.sh --official   on the official images
#
# With HOTLIST_IMAGE set, that image is tested and nothing is compiled.
# PROFILE names the Cargo profile to build, in place of `release`.
set -euo pipefail
cd "$(dirname "$0")/.."

log_step() { printf '%4d s  %s\n' "$SECONDS" "$*"; }
fail() { echo "FAILED: $*" >&2 && exit 1; }

for tool in curl jq hey brotli; do
    command -v $tool >/dev/null && continue
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends curl jq hey brotli
done
if [[ ${1-} != --official ]]; then
    images=$(deploy/stand-in-images.sh)
    eval "$images"
fi

export COMPOSE_PROJECT_NAME=hotlist-test-$$ COMPOSE_FILE=docker-compose.yml
export HOTLIST_PORT=0 HOTLIST_ADMIN_TOKEN='' no_proxy=127.0.0.1
work_directory=$(mktemp -d)
load_pid=''

if docker compose version &>/dev/null; then compose_command=(docker compose); else compose_command=(docker-compose); fi
run_compose() { "${compose_command[@]}" "$@"; }
# run_quietly COMMAND...: prints the command's output only if it fails.
run_quietly() { "$@" >"$work_directory/output" 2>&1 || { cat "$work_directory/output" >&2 && fail "$*"; }; }

clean_up() {
    local status=$?
    set +e
    [[ -z $load_pid ]] || kill "$load_pid"
    ((status == 0)) || run_compose logs --no-color --tail 30 >&2
    docker rm --force "$COMPOSE_PROJECT_NAME-ip-placeholder" &>/dev/null
    run_compose down --volumes --timeout 1 &>/dev/null
    rm -rf "$work_directory"
}
trap clean_up EXIT

# wait_until SECONDS COMMAND...: retries the command until it succeeds, and fails after SECONDS.
wait_until() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "timed out after $1 s waiting for: ${*:2}"
        sleep 0.1
    done
}

# http_get PATH [CURL OPTION]...: prints the status code, and saves the response for `get_header` and
# `query_body`.
http_get() {
    curl -sg --max-time 10 -D "$work_directory/head" -o "$work_directory/body" \
        -w '%{http_code}' "${@:2}" "$url$1"
}
get_header() { tr -d '\r' <"$work_directory/head" | sed -n "s/^$1: //Ip"; }
# query_body FILTER: applies a jq filter to the last response body.
query_body() { jq -r "$@" "$work_directory/body"; }
# assert_equal ACTUAL EXPECTED
assert_equal() { [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: got '$1', expected '$2'"; }

# has_full_list [PATH [CURL OPTION]...]: succeeds if the response is a list of 100 articles.
has_full_list() { [[ $(http_get "${1:-/ranking}" "${@:2}") == 200 && $(query_body '.items | length') == 100 ]]; }
# Succeeds if a node served /ranking, and not nginx's fallback to the export.
is_served_by_node() { has_full_list && [[ $(get_header x-cache) != export ]]; }
# list_excludes_id PATH ID: succeeds if the list is full and does not contain the article ID.
list_excludes_id() { has_full_list "$1" && [[ $(query_body "any(.items[]; .id == \"$2\")") == false ]]; }
# assert_json_error PATH STATUS: asserts that the response is an uncacheable JSON error.
assert_json_error() {
    [[ $(http_get "$1") == "$2" && $(get_header content-type) == application/json &&
    $(get_header cache-control) == no-store && $(query_body '.error | length') -gt 0 ]] ||
        fail "expected a JSON error with status $2 for $1"
}

get_container_id() { run_compose ps -q "$1"; }
get_container_ip() { docker inspect --format '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' "$1"; }
# The port changes with each start of nginx.
update_nginx_url() { url=http://$(run_compose port nginx 8080); }
# run_sql USER STATEMENT
run_sql() { docker exec -e "MYSQL_PWD=$1-password" "$mysql" mysql -h127.0.0.1 -u"$1" hotlist -e "$2"; }
# admin_get CONTAINER PATH: prints the response body from that node's admin API.
admin_get() {
    docker exec "$1" bash -c \
        "exec 3<>/dev/tcp/127.0.0.1/8081 && printf 'GET $2 HTTP/1.0\r\n\r\n' >&3 && sed '1,/^\r$/d' <&3"
}
is_binlog_followed() { [[ $(admin_get "$node1" /status)$(admin_get "$node2" /status) == *'"binlog":"following"'* ]]; }
get_scan_counters() {
    { admin_get "$node1" /metrics && admin_get "$node2" /metrics; } | grep '^hotlist_scans_total' | sort
}

if [[ -z ${HOTLIST_IMAGE-} ]]; then
    log_step "build the image"
    export HOTLIST_IMAGE=hotlist:test
    run_quietly run_compose build --build-arg "PROFILE=${PROFILE:-release}"
fi

log_step "after up, /ranking returns 100 articles from nodes that are not root and cannot write to MySQL"
run_quietly run_compose up -d
update_nginx_url
node1=$(get_container_id node1) node2=$(get_container_id node2) mysql=$(get_container_id mysql)
wait_until 20 is_served_by_node
assert_equal "$(docker exec "$node1" id -u)" 10001
[[ $(run_sql reader 'DELETE FROM articles' 2>&1) == *'command denied'* ]] || fail "the nodes' account can write"
assert_json_error '/ranking?board=missing' 404

log_step "every metric that the alerts reference exists"
wait_until 20 is_binlog_followed
admin_get "$node1" /metrics >"$work_directory/metrics"
while read -r name; do
    grep -q "^${name}[ {]" "$work_directory/metrics" || fail "no metric $name"
done < <(grep -o 'hotlist_[a-z_]*' deploy/alerts.yml | sort -u)

log_step "a hidden article is removed from the list and the export without a scan"
# A scheduled scan can coincide with one attempt, but not with both.
for attempt in 1 2; do
    previous_scan_counters=$(get_scan_counters)
    has_full_list
    top_id=$(query_body '.items[0].id')
    run_sql owner "UPDATE articles SET status = 1 WHERE id = $top_id"
    wait_until 3 list_excludes_id /ranking "$top_id"
    wait_until 6 list_excludes_id /export/hot/top.json "$top_id"
    [[ $(get_scan_counters) != "$previous_scan_counters" ]] || break
    ((attempt == 1)) || fail "the takedown triggered a scan"
done

log_step "the export is served precompressed"
for case in 'gzip, br=br' 'br;q=0.5=br' 'gzip, br;q=0=gzip' 'gzip=gzip' 'identity='; do
    encoding=${case##*=}
    assert_equal "$(http_get /export/hot/top.json -H "Accept-Encoding: ${case%=*}")" 200
    assert_equal "$(get_header content-encoding) $(get_header content-type) $(get_header vary)" \
        "$encoding application/json Accept-Encoding"
    case $encoding in br) decode=(brotli -d) ;; gzip) decode=(gzip -d) ;; *) decode=(cat) ;; esac
    assert_equal "$("${decode[@]}" <"$work_directory/body" | jq .total)" 100
done
assert_equal "$(http_get /export/hot/top.js) $(get_header content-type)" '200 text/javascript; charset=utf-8'
assert_equal "$(http_get /export/hot/top.html) $(get_header content-type)" '200 text/html; charset=utf-8'
assert_equal "$(http_get /export/index.json)" 200
has_full_list "/export/$(query_body '.lists[-1].path')" || fail "a category is not in the export"
for path in '' hot hot/top.json.br missing.json missing.js; do assert_json_error "/export/$path" 404; done

log_step "requests over the rate limit get 429"
statuses=$(hey -n 3000 -c 20 -o csv "$url/ranking?limit=1" | tail -n +2 | cut -d, -f7 | sort -u | xargs)
assert_equal "$statuses" '200 429'
sleep 3

log_step "no request fails at 100 requests per second while services stop"
hey -z 3m -c 10 -q 10 -t 5 "$url/ranking" >"$work_directory/load" &
load_pid=$!
for service in node1 redis mysql node2; do
    sleep 5
    log_step "  stop $service"
    run_quietly run_compose stop $service
    has_full_list || fail "no list without $service"
done
sleep 5
kill -INT "$load_pid"
wait "$load_pid"
load_pid=''
# hey lists each status, and each kind of error, on a line that starts with a bracket.
outcomes=$(grep -E '^ +\[' "$work_directory/load" | xargs -d '\n' | tr -s ' \t' ' ')
[[ $outcomes =~ ^\ \[200\]\ [0-9]{4,}\ responses$ ]] || fail "under load:$outcomes"
log_step " $outcomes, the slowest in $(awk '/Slowest/ { print $2 }' "$work_directory/load") s"

log_step "the export fallback serves only requests that it matches exactly"
for query in '' board=hot BOARD=hot 'board=&category=&limit=&offset=0' 'min_version=1&utm_source=a%20b'; do
    has_full_list "/ranking?$query" --compressed || fail "no list for ?$query"
    assert_equal "$(get_header x-cache)" export
done
assert_equal "$(http_get /ranking) $(http_get /ranking -H "If-None-Match: $(get_header etag)")" '200 304'
for query in category=tech Category=tech c%61tegory=tech +category=tech 'category=&category=tech' \
    limit=5 offset=5 offset=05 board=missing board=HOT board=../export/hot board=%2e%2e \
    'board=hot&board=other' 'board=&board=other'; do
    assert_json_error "/ranking?$query" 503
    assert_equal "$(get_header retry-after)" 2
done
assert_json_error /boards 503
assert_json_error /hotlist.js 503

log_step "nginx starts with no node"
run_quietly run_compose restart nginx
update_nginx_url
wait_until 15 has_full_list

log_step "a node restarts from its disk snapshot"
docker start "$node1" >/dev/null
wait_until 15 is_served_by_node

log_step "a node restarts with a new IP address"
old_ip=$(get_container_ip "$node1")
docker stop "$node1" >/dev/null
# Docker assigns the lowest free IP address, so this container takes the node's previous one.
docker run --detach --name "$COMPOSE_PROJECT_NAME-ip-placeholder" --network "${COMPOSE_PROJECT_NAME}_default" \
    --entrypoint sleep "$HOTLIST_IMAGE" 300 >/dev/null
docker start "$node1" >/dev/null
[[ $(get_container_ip "$node1") != "$old_ip" ]] || fail "the node kept its address"
wait_until 15 is_served_by_node

log_step "a second up keeps the data"
run_quietly run_compose up -d
update_nginx_url
wait_until 30 is_binlog_followed
wait_until 15 is_served_by_node
list_excludes_id /ranking "$top_id" || fail "the hidden article $top_id is listed again"

log_step "passed"
