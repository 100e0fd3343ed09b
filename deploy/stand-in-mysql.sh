#!/bin/bash
# The entry point of the MySQL stand-in image. It implements the official image's environment
# variables and first-start initialization.
set -euo pipefail
shopt -s nullglob

[[ $1 != -* ]] || set -- mysqld "$@"
[[ $1 == mysqld ]] || exec "$@"
if ((EUID == 0)); then
    chown -R mysql: /var/lib/mysql /run/mysqld
    exec setpriv --reuid mysql --regid mysql --init-groups "$0" "$@"
fi
[[ ! -d /var/lib/mysql/mysql ]] || exec "$@"

if [[ -z ${MYSQL_ROOT_PASSWORD-}${MYSQL_ALLOW_EMPTY_PASSWORD-}${MYSQL_RANDOM_ROOT_PASSWORD-} ]]; then
    echo "set MYSQL_ROOT_PASSWORD, MYSQL_ALLOW_EMPTY_PASSWORD or MYSQL_RANDOM_ROOT_PASSWORD" >&2
    exit 1
fi
if [[ -n ${MYSQL_RANDOM_ROOT_PASSWORD-} ]]; then
    MYSQL_ROOT_PASSWORD=$(head -c 24 /dev/urandom | base64)
    echo "GENERATED ROOT PASSWORD: $MYSQL_ROOT_PASSWORD"
fi

"$@" --initialize-insecure
"$@" --daemonize --skip-networking --log-error=/tmp/first-start.log

root="'root'@'${MYSQL_ROOT_HOST:-%}'"
mysql -uroot <<SQL
SET sql_log_bin = 0;
ALTER USER 'root'@'localhost' IDENTIFIED BY '${MYSQL_ROOT_PASSWORD-}';
CREATE USER IF NOT EXISTS $root IDENTIFIED BY '${MYSQL_ROOT_PASSWORD-}';
GRANT ALL ON *.* TO $root WITH GRANT OPTION;
SQL
# run_as_root CLIENT [ARGUMENT]...: runs a MySQL client program as the MySQL root user.
run_as_root() { MYSQL_PWD=${MYSQL_ROOT_PASSWORD-} "$1" -uroot "${@:2}"; }

database=${MYSQL_DATABASE-}
[[ -z $database ]] || run_as_root mysql -e "CREATE DATABASE \`$database\`"
if [[ -n ${MYSQL_USER-} && -n ${MYSQL_PASSWORD-} ]]; then
    run_as_root mysql -e "CREATE USER '$MYSQL_USER'@'%' IDENTIFIED BY '$MYSQL_PASSWORD'"
    [[ -z $database ]] || run_as_root mysql -e "GRANT ALL ON \`$database\`.* TO '$MYSQL_USER'@'%'"
fi
for file in /docker-entrypoint-initdb.d/*; do
    # shellcheck source=/dev/null
    case $file in
    *.sql) run_as_root mysql ${database:+"$database"} <"$file" ;;
    *.sh) if [[ -x $file ]]; then "$file"; else . "$file"; fi ;;
    esac
done
run_as_root mysqladmin shutdown
exec "$@"
