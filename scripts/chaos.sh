#!/usr/bin/env bash
# Runs real clusters through faults, in a network namespace of their own. It needs root and nftables.
#
#   scripts/chaos.sh faults [COUNT [SEED]]     random faults under load (200, from a random seed)
#   scripts/chaos.sh locks [COUNT [SEED]]      the same under contended locks
#   scripts/chaos.sh recipes [COUNT [SEED]]    the same under locks made of ordinary commands
#   scripts/chaos.sh reshaping [COUNT [SEED]]  the same while slots move, and nodes join and leave
#   scripts/chaos.sh partitions                scripted partitions, and proof that the checker can fail
#   scripts/chaos.sh addresses                 clusters across namespaces, whose every address changes
#   scripts/chaos.sh soak [SECONDS [LOOPS]]    no failover beside busy loops (600 s, one for each core)
#   scripts/chaos.sh endurance [SECONDS]       flat memory, descriptors and disk under faults (1800 s)
#   scripts/chaos.sh bench [TRIALS]            outages, lost locks and write latency, beside Redis and Valkey (5)
#
# MORTISE names a binary to use instead of building one.
set -euo pipefail

[[ -z ${MORTISE:-} ]] || MORTISE=$(realpath "$MORTISE")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh

profile=release
loops=0
case ${1:-} in
faults | locks | recipes | reshaping)
    filter=${1/faults/random}:: profile=debug
    export CHAOS_FAULTS=${2:-200} CHAOS_SEED=${3:-$RANDOM}
    ;;
partitions | addresses) filter=$1:: profile=debug ;;
soak)
    filter=soak:: loops=${3:-$(nproc)}
    export CHAOS_SECONDS=${2:-600}
    ;;
endurance)
    filter=endurance::
    export CHAOS_SECONDS=${2:-1800} CHAOS_SEED=$RANDOM
    ;;
bench)
    filter=bench::
    REDIS_BIN=${REDIS_BIN:-$(conda_package redis-server 8.8.0)}
    VALKEY_BIN=${VALKEY_BIN:-$(conda_package valkey-server 9.1.0)}
    export CHAOS_TRIALS=${2:-5} REDIS_BIN VALKEY_BIN
    ;;
*)
    echo "usage: $0 faults|locks|recipes|reshaping [COUNT [SEED]] | partitions | addresses | soak [SECONDS [LOOPS]] | endurance [SECONDS] | bench [TRIALS]" >&2
    exit 2
    ;;
esac

if ((EUID != 0)) || ! hash nft ip unshare nsenter; then
    echo "$0 needs root, and nft, ip, unshare and nsenter (Debian: nftables, iproute2, util-linux)" >&2
    exit 1
fi

if [[ -z ${MORTISE:-} ]]; then
    cargo build --locked --bin mortise --profile "${profile/debug/dev}"
    MORTISE=$(realpath "${CARGO_TARGET_DIR:-target}/$profile/mortise")
fi
export MORTISE

# Built first: there is no network inside the namespace.
tests=$(cargo test --locked -p mortise-chaos --test chaos --no-run --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

trap 'jobs -p | xargs -r kill' EXIT
for ((loop = 0; loop < loops; loop++)); do
    while :; do :; done &
done

unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$tests" "$filter" --nocapture --test-threads 1
