#!/usr/bin/env bash
# Fuzzes decoders with libFuzzer, each for so many seconds of CPU time. It needs a C++ compiler.
#
#   scripts/fuzz.sh [SECONDS [TARGET...]]   600 s for each of: bus commands glob log lua rdb resp
#   scripts/fuzz.sh build
#   scripts/fuzz.sh replay TARGET FILE...
#
# Each target's inputs, log and findings stay in target/fuzz/TARGET, and a later run goes on from them.
set -euo pipefail

# Cargo calls this script to compile our own crates, so only they are instrumented.
if [[ ${1:-} == *rustc ]]; then
    exec "$@" -Copt-level=1 -Cdebug-assertions=off -Coverflow-checks=on -Cdebuginfo=line-tables-only \
        -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table,trace-compares}
fi

script=$(realpath "${BASH_SOURCE[0]}")
root=$(dirname "$script")/..
build=${CARGO_TARGET_DIR:-$root/target}
program=${MORTISE_FUZZER:-$build/debug/mortise-fuzz}

if [[ -z ${MORTISE_FUZZER:-} ]]; then
    # A release has none of openraft's assertions either.
    RUSTC_WORKSPACE_WRAPPER=$script cargo build --locked --manifest-path "$root/tests/fuzz/Cargo.toml" --features link \
        --config=profile.dev.package.{openraft,validit}.debug-assertions=false \
        --config=profile.dev.package.{crc-fast,libfuzzer-sys}.opt-level=2
fi
case ${1:-} in
build) exit ;;
replay) MORTISE_FUZZ=$2 exec "$program" -timeout=60 "${@:3}" ;;
esac

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(bus commands glob log lua rdb resp)
failed=0
for target in "${targets[@]}"; do
    dir=$build/fuzz/$target
    mkdir -p "$dir/corpus"
    MORTISE_FUZZ=$target MORTISE_CORPUS=$dir/corpus "$program" "$dir/corpus" -artifact_prefix="$dir/" \
        -max_len=8192 -timeout=120 -print_final_stats=1 >"$dir/log" 2>&1 &
    fuzzer=$! used=0
    trap 'kill "$fuzzer"' EXIT
    while ((used < seconds)) && sleep 1 && now=$(ps -o cputimes= -p "$fuzzer"); do
        used=$((now))
    done
    # This signal asks it to finish its input, print its figures and exit.
    ((used < seconds)) || kill -USR1 "$fuzzer"
    verdict="no finding"
    wait "$fuzzer" || verdict="FAILED, see $dir/log" failed=1
    trap - EXIT
    echo "$target: $used CPU seconds, $(sed -n 's/^stat::number_of_executed_units: *//p' "$dir/log") inputs, $verdict"
done
exit "$failed"
