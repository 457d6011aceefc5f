#!/usr/bin/env bash
# Runs the cluster of cluster.toml in the background.
#
#   scripts/cluster.sh up | down | status | kill N | restart N
#
# CLUSTER_FILE names another description. MORTISE names a binary to use instead of building one.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

if (($# == 0)); then
    echo "usage: $0 up | down | status | kill N | restart N" >&2
    exit 2
fi

arguments=(cluster local "${CLUSTER_FILE:-$root/cluster.toml}" "$@")
if [[ -n ${MORTISE:-} ]]; then
    exec "$MORTISE" "${arguments[@]}"
fi

# Only `up` builds: stopping a cluster must work while the source does not compile.
if [[ $1 == up ]]; then
    cargo build --release --manifest-path "$root/Cargo.toml" --bin mortise
fi
binary=${CARGO_TARGET_DIR:-$root/target}/release/mortise
if [[ ! -x $binary ]]; then
    echo "$binary is not built: run $0 up" >&2
    exit 1
fi
exec "$binary" "${arguments[@]}"
