#!/usr/bin/env bash
# Tests Mortise against real servers, tools and client libraries, installing them on first use.
# It needs micromamba, Python 3, Go, Node.js with npm, a JDK with Maven, ip, unshare, openssl,
# and promtool or apt-get. Arguments go to the test runner:
#
#   scripts/interop.sh                   everything
#   scripts/interop.sh --skip drivers::  all but the failovers under clients; no Go, Node.js or Java
#   scripts/interop.sh differential      the tests whose names contain "differential"
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh

REDIS_BIN=$(conda_package redis-server 8.8.0)
REDIS_7_BIN=$(conda_package redis-server 7.2.11)
VALKEY_BIN=$(conda_package valkey-server 9.1.0)
# conda-forge builds Prometheus without this tool.
PROMTOOL=$(command -v promtool) || PROMTOOL=$(debian_package prometheus)/promtool
PYTHON_BIN=$(python_packages tests/interop/clients/requirements.txt)

target=${CARGO_TARGET_DIR:-target}/redis-rs
cargo build --locked --manifest-path tests/interop/clients/redis-rs/Cargo.toml --target-dir "$target"
REDIS_RS_CHECK=$(realpath "$target/debug/redis-rs-check")

REDIS_RS_DRIVER=$(realpath "$target/debug/redis-rs-driver")

if [[ $* != "--skip drivers::" ]]; then
    clients=tests/interop/clients
    built=$(realpath -m "${CARGO_TARGET_DIR:-target}/drivers")
    GO_DRIVER=$built/go-redis
    go build -C "$clients/go" -o "$GO_DRIVER"
    NODE_MODULES=$(node_packages "$clients/node")
    JAVA_CLASSES=$built:$(java_packages "$clients/java/pom.xml")
    javac -Xlint -Werror -proc:none -cp "$JAVA_CLASSES" -d "$built" "$clients"/java/*.java
    export GO_DRIVER NODE_MODULES JAVA_CLASSES
fi

export PROMTOOL REDIS_7_BIN REDIS_BIN VALKEY_BIN PYTHON_BIN REDIS_RS_CHECK REDIS_RS_DRIVER
cargo test --locked --workspace --test interop -- "$@"
