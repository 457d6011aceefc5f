# From the repository's root: docker build --file deploy/Dockerfile --tag mortise .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin mortise

FROM debian:bookworm-slim
COPY --from=build /source/target/release/mortise /usr/local/bin/mortise
RUN useradd --uid 10001 --user-group --no-create-home mortise \
    && install --directory --owner mortise --group mortise --mode 700 /data
USER 10001:10001
VOLUME /data
EXPOSE 6379 16379
# The node refuses to start until it is given a password and a cluster secret.
ENTRYPOINT ["mortise"]
CMD ["serve", "--bootstrap", "no", "--bind", "* -::*", "--dir", "/data"]
