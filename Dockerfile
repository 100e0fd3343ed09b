ARG RUST_IMAGE=rust:1.100.1-bookworm
ARG DEBIAN_IMAGE=debian:12.12-slim

FROM ${RUST_IMAGE} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --profile "$PROFILE" --locked --bin hotlist \
    && mv target/*/hotlist /hotlist \
    && rm -rf target

FROM ${DEBIAN_IMAGE}
# A new volume takes its owner from the directory that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/hotlist --shell /usr/sbin/nologin hotlist \
    && install -d -o hotlist -g hotlist /var/lib/hotlist /var/www/export
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /hotlist /usr/local/bin/
COPY config.toml /etc/hotlist/
WORKDIR /etc/hotlist
USER 10001:10001
ENV HOTLIST__HTTP__LISTEN=0.0.0.0:8080
EXPOSE 8080
# bash can open a socket, which saves installing curl.
HEALTHCHECK --interval=5s --timeout=3s --start-period=2m CMD ["bash", "-c", \
    "exec 3<>/dev/tcp/127.0.0.1/${HOTLIST__HTTP__LISTEN##*:} && printf 'GET /readyz HTTP/1.0\\r\\n\\r\\n' >&3 && read -r _ status _ <&3 && [ \"$status\" = 200 ]"]
ENTRYPOINT ["hotlist"]
CMD ["serve"]
