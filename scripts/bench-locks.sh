#!/usr/bin/env bash
# Measures LOCK.* on this machine, which should be idle. It fails if a goal is missed.
#
#   scripts/bench-locks.sh speed [SECONDS]           beside three etcd members (4 s for each figure)
#   scripts/bench-locks.sh failover [TRIALS [HELD]]  outages under lock load (5 trials, 0 locks held)
#
# `speed` needs etcd on PATH (Debian: etcd-server). Both keep their data under TMPDIR, which must be
# on a real disk. MORTISE names a binary to use instead of building one.
set -euo pipefail

[[ -z ${MORTISE:-} ]] || MORTISE=$(realpath "$MORTISE")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

case ${1:-} in
speed)
    arguments=(speed "${2:-4}")
    hash etcd
    ;;
failover) arguments=(failover "${2:-5}" "${3:-0}") ;;
*)
    echo "usage: $0 speed [SECONDS] | failover [TRIALS [HELD]]" >&2
    exit 2
    ;;
esac

if [[ -z ${MORTISE:-} ]]; then
    cargo build --locked --release --bin mortise
    MORTISE=$(realpath "${CARGO_TARGET_DIR:-target}/release/mortise")
fi
export MORTISE
exec cargo run --locked --release -p mortise-lock-bench -- "${arguments[@]}"
