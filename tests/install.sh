# shellcheck shell=bash
# `need program:package …` installs the Debian package of each program that is missing.
need() {
  local pair missing=() sudo=()
  for pair in "$@"; do
    PATH="$PATH:/usr/sbin:/usr/local/sbin:/usr/libexec" command -v "${pair%%:*}" >/dev/null ||
      missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Install these, then run this again: ${missing[*]}" >&2
    return 1
  fi
  echo "Installing with apt-get: ${missing[*]}" >&2
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
