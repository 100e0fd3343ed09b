#!/bin/sh
# Tests the browser client, the page, the S3 export and the API description. Installs what it
# needs, given Debian and micromamba. HOTLIST_BIN names the binary; arguments go to pytest.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
target=$(cd "$here/../.." && pwd)/target
venv=$target/delivery-venv
minio=$target/tools/minio

HOTLIST_BIN=$(realpath -m "${HOTLIST_BIN:-$target/release/hotlist}")
if [ ! -x "$HOTLIST_BIN" ]; then
    echo "no binary at $HOTLIST_BIN: run cargo build --release, or set HOTLIST_BIN" >&2
    exit 1
fi

if [ ! -x /usr/bin/chromium ] || ! /usr/bin/python3 -c 'import ensurepip' 2>/dev/null; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        ca-certificates chromium fonts-dejavu-core python3-venv
fi

if ! cmp -s "$here/requirements.txt" "$venv/requirements.txt"; then
    /usr/bin/python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --use-pep517 --requirement "$here/requirements.txt"
    cp "$here/requirements.txt" "$venv/"
fi

if [ ! -x "$minio/bin/minio" ]; then
    micromamba create --quiet --yes --prefix "$minio" --override-channels --channel conda-forge \
        minio-server=2025.01.20.14.49.07
fi

export HOTLIST_BIN PATH="$venv/bin:$minio/bin:$PATH" PYTHONDONTWRITEBYTECODE=1
cd "$here"
exec pytest "$@"
