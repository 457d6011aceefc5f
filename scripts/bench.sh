#!/usr/bin/env bash
# Measures the figures in docs/ beside Redis, Valkey and etcd. The machine should be idle.
#
#   scripts/bench.sh                     every part
#   scripts/bench.sh sweep latency plots only these
#
# Each part's output stays in target/bench, and `plots` draws what is there into docs/images.
# It needs two CPUs, 16 GB of memory, micromamba, Python 3 and openssl, and `failover` needs root
# and nftables. TMPDIR must be on a real disk. A part that misses its goal fails, and the rest still run.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh

all_parts=(sweep types pubsub cluster latency pauses threads memory connections persistence moves locks failover plots)
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
results=$target/bench

bench() {
    echo "== $*"
    "$python_bin/python" "scripts/bench-$1.py" "${@:2}"
}

part() {
    case $1 in
    sweep | pubsub | cluster) bench "$1" "$MORTISE" --seconds 0.5 --csv "$results/$1.csv" ;;
    latency) bench "$1" "$MORTISE" --seconds 2 --rounds 25 --csv "$results/$1.csv" ;;
    pauses) bench "$1" "$MORTISE" --rounds 5 ;;
    memory | connections) bench "$1" "$MORTISE" ;;
    types)
        bench types "$MORTISE" --seconds 0.1 --csv "$results/types.csv"
        bench types "$MORTISE" list hash set sorted-set stream hyperloglog geo \
            --sizes 10 1000 --element-bytes 1000 --seconds 0.1 --csv "$results/types-large.csv"
        ;;
    threads) cargo bench --locked -p mortise-commands --bench threads ;;
    persistence)
        local flags=(--load-generator "$VALKEY_BIN/valkey-benchmark") server
        bench persistence "${flags[@]}" --appendonly yes snapshot "$MORTISE" serve
        for server in "$MORTISE serve" {"$REDIS_BIN/redis","$VALKEY_BIN/valkey"}"-server --cluster-enabled yes"; do
            read -ra words <<<"$server"
            bench persistence "${flags[@]}" snapshot "${words[@]}"
            bench persistence "${flags[@]}" --one-slot snapshot "${words[@]}"
            bench persistence "${flags[@]}" always "${words[@]}"
        done
        ;;
    moves)
        bench moves "$MORTISE"
        bench moves "$MORTISE" --appendonly yes
        bench moves "$MORTISE" --appendonly yes --huge list
        ;;
    locks)
        local status=0
        hash etcd 2>/dev/null || PATH=$(debian_package etcd-server):$PATH
        scripts/bench-locks.sh speed 3 || status=1
        scripts/bench-locks.sh failover 5 1000000
        return "$status"
        ;;
    failover) scripts/chaos.sh bench 4 ;;
    plots) bench plot "$results" docs/images ;;
    esac
}

parts=("$@")
((${#parts[@]})) || parts=("${all_parts[@]}")
for name in "${parts[@]}"; do
    if [[ " ${all_parts[*]} " != *" $name "* ]]; then
        echo "usage: $0 [PART...], of: ${all_parts[*]}" >&2
        exit 2
    fi
done

cargo build --locked --release -p mortise-cli -p mortise-load
python_bin=$(python_packages scripts/requirements.txt tests/interop/clients/requirements.txt)
REDIS_BIN=${REDIS_BIN:-$(conda_package redis-server 8.8.0)}
VALKEY_BIN=${VALKEY_BIN:-$(conda_package valkey-server 9.1.0)}
export PYTHONUNBUFFERED=1 MORTISE=$target/release/mortise REDIS_BIN VALKEY_BIN

mkdir -p "$results"
failed=()
for name in "${parts[@]}"; do
    # In the background, because a test of its status would switch off `set -e` inside it.
    part "$name" 2>&1 | tee "$results/$name.txt" &
    wait "$!" || failed+=("$name")
done
if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
