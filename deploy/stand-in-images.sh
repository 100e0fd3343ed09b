#!/usr/bin/env bash
# Builds stand-ins for the official images, for a machine that cannot pull them, and prints the
# variables that select them:
#
#   images=$(deploy/stand-in-images.sh) && eval "$images"
#
# Needs root on Debian 12, Docker, cargo and micromamba. Progress goes to stderr.
set -euo pipefail
cd "$(dirname "$0")/.."
exec 3>&1 1>&2

readonly REPOSITORY=hotlist-stand-in SUITE=bookworm
work_directory=$(mktemp -d)
trap 'rm -rf --one-file-system "$work_directory"' EXIT

need() {
    command -v "$1" >/dev/null || { echo "$0: $1 must be on PATH" && exit 1; }
}

# bootstrap_image PACKAGES [DOCKERFILE LINE]...
# Builds a Debian image with PACKAGES. They are installed from the host, so that containers need no
# network.
bootstrap_image() {
    if ! command -v mmdebstrap >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends mmdebstrap
    fi
    local line changes=() proxy=''
    for line in "${@:2}"; do changes+=(--change "$line"); done
    eval "$(apt-config shell proxy Acquire::http::Proxy)"
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' |
        grep -E " $SUITE(-updates|-security)? main$" | sort -u >"$context/sources.list"
    # shellcheck disable=SC2016
    http_proxy=${proxy:-${http_proxy-}} mmdebstrap --variant=essential --include="passwd,$1" \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
        --customize-hook="sync-in $context/files /" \
        --customize-hook='rm -f "$1"/etc/apt/sources.list "$1"/etc/apt/sources.list.d/*' \
        "$SUITE" "$context/root.tar" "$context/sources.list"
    docker import --change "LABEL stamp=$stamp" "${changes[@]}" "$context/root.tar" "$tag"
}

# derive_image IMAGE
# Builds an image on top of the stand-in IMAGE, with further Dockerfile lines from stdin.
derive_image() {
    { printf 'FROM %s\nCOPY files /\n' "$REPOSITORY:$1" && cat; } >"$context/Dockerfile"
    docker build --quiet --network none --label "stamp=$stamp" --tag "$tag" "$context"
}

build_debian() {
    bootstrap_image bash 'CMD ["bash"]'
}

build_toolchain() {
    local sysroot prefix=$context/files/usr/local
    sysroot=$(rustc --print sysroot)
    mkdir -p "$prefix/bin"
    cp -L "$sysroot"/bin/{cargo,rustc} "$prefix/bin"
    cp -a "$sysroot/lib" "$prefix"
    bootstrap_image ca-certificates,gcc,libc6-dev,make 'ENV CARGO_HOME=/usr/local/cargo' 'CMD ["bash"]'
}

build_rust() {
    local home=$context/files/usr/local/cargo
    mkdir -p "$home"
    cargo vendor --locked --quiet "$home/vendor" >/dev/null
    cat >"$home/config.toml" <<'TOML'
[source.crates-io]
replace-with = "vendored"

[source.vendored]
directory = "/usr/local/cargo/vendor"
TOML
    derive_image toolchain </dev/null
}

build_mysql() {
    need micromamba
    micromamba create --quiet --yes --prefix "$context/files/opt/mysql" --relocate-prefix /opt/mysql \
        --override-channels --channel conda-forge mysql-server=8.4 mysql-client=8.4
    install -D deploy/stand-in-mysql.sh "$context/files/usr/local/bin/docker-entrypoint.sh"
    install -D -m 644 /dev/stdin "$context/files/etc/my.cnf" <<'INI'
[mysqld]
basedir = /opt/mysql
datadir = /var/lib/mysql
socket = /run/mysqld/mysqld.sock
pid-file = /run/mysqld/mysqld.pid
character-set-server = utf8mb4
collation-server = utf8mb4_0900_ai_ci
secure-file-priv = NULL
skip-name-resolve

[client]
socket = /run/mysqld/mysqld.sock

!includedir /etc/mysql/conf.d/
INI
    derive_image debian <<'DOCKERFILE'
RUN useradd --system --user-group mysql \
    && mkdir -p /docker-entrypoint-initdb.d /etc/mysql/conf.d /run/mysqld /var/lib/mysql
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/mysql/bin
VOLUME /var/lib/mysql
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["mysqld"]
DOCKERFILE
}

build_redis() {
    install -D /dev/stdin "$context/files/usr/local/bin/docker-entrypoint.sh" <<'SH'
#!/bin/sh
set -e
case $1 in -* | *.conf) set -- redis-server "$@" ;; esac
[ "$1" = redis-server ] || exec "$@"
chown redis: .
# The official image is compiled with protected mode off.
exec setpriv --reuid redis --regid redis --clear-groups "$@" --protected-mode no
SH
    bootstrap_image redis-server 'WORKDIR /data' 'VOLUME /data' \
        'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["redis-server"]'
}

build_nginx() {
    stamp=unfinished bootstrap_image nginx 'CMD ["nginx", "-g", "daemon off;"]'
    # `docker import` cannot set STOPSIGNAL, so add it in a derived image.
    rm "$context/root.tar"
    derive_image nginx <<<'STOPSIGNAL SIGQUIT'
}

# ensure_image NAME [INPUT]...
# Builds the image NAME, unless its `stamp` label matches the hash of its build functions and inputs.
ensure_image() {
    local tag=$REPOSITORY:$1 context=$work_directory/$1 stamp
    stamp=$({ declare -f bootstrap_image derive_image "build_$1" && echo "$SUITE" "${@:2}"; } | sha256sum | cut -c-16)
    [[ $(get_image_stamp "$1") != "$stamp" ]] || return 0
    echo "Building $tag"
    mkdir -p "$context/files"
    "build_$1"
    rm -rf --one-file-system "$context"
}

# Prints the `stamp` label of the image NAME, or nothing if the image does not exist.
get_image_stamp() {
    docker image inspect --format '{{.Config.Labels.stamp}}' "$REPOSITORY:$1" 2>/dev/null || true
}

need docker
need cargo
umask 022
ensure_image debian
ensure_image toolchain "$(rustc --version)"
ensure_image rust "$(get_image_stamp toolchain)" "$(sha256sum Cargo.lock)"
ensure_image mysql "$(get_image_stamp debian)" "$(sha256sum deploy/stand-in-mysql.sh)"
ensure_image redis
ensure_image nginx

for name in debian rust mysql redis nginx; do
    echo "export ${name^^}_IMAGE=$REPOSITORY:$name" >&3
done
