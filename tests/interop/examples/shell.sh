# shellcheck shell=bash
# Read before each example of the manual, in a network namespace that has only loopback.

set -eo pipefail
ip link set lo up

# Repeats a command until it succeeds.
eventually() {
    until "$@" &>attempt.log; do
        ((SECONDS < 50)) || { echo "never succeeded: $*" && tail ./*.log && exit 1; }
        command sleep 0.05
    done
}

# `mortise serve` returns once its node is ready, and leaves it running. The long timeout keeps a
# busy machine from failing anybody.
mortise() {
    if [[ $1 != serve ]]; then
        "$MORTISE" "$@"
        return
    fi
    local log
    log=$(mktemp -p . --suffix .log)
    ("$MORTISE" "$@" --cluster-node-timeout 20s &>"$log" &)
    eventually grep 'loaded the data' "$log"
}

# The examples sleep for the nodes that they have started in the background.
sleep() {
    wait
}

# An error reply fails. Replies look as in a terminal, unless they go to another command.
redis-cli() {
    if [[ -p /dev/stdout ]]; then
        "$REDIS_BIN/redis-cli" -e "$@"
    else
        "$REDIS_BIN/redis-cli" -e --no-raw "$@"
    fi
}

# Usage: answers REPLY REDIS-CLI-ARGUMENTS...
answers() {
    [[ $(redis-cli "${@:2}") == "$1" ]]
}

# A Redis on the port $1 that has the key `k`, with its files in ./redis.
start_redis() {
    mkdir redis
    ("$REDIS_BIN/redis-server" --port "$1" --dir redis --repl-diskless-sync-delay 0 >redis.log &)
    eventually answers OK -p "$1" SET k v
}

# The cluster of the README, in the foreground of another terminal.
start_local_cluster() {
    mkdir scripts
    cp "$REPOSITORY/scripts/cluster.sh" scripts/
    { cat "$REPOSITORY/cluster.toml" && echo 'cluster-node-timeout = "20s"'; } >cluster.toml
    (mortise cluster up &>cluster.log &)
    eventually grep Ctrl-C cluster.log
}

start_two_masters() {
    mortise serve --port 7000 --dir a --bootstrap no
    mortise serve --port 7001 --dir b --bootstrap no
    mortise cluster create 7000 7001
}

start_single_shard() {
    for port in 7000 7001 7002; do
        mortise serve --port $port --dir $port --bootstrap no --single-shard yes
    done
    mortise cluster create --replicas 2 7000 7001 7002
}

# ./report.sh, which leaves its fencing token in ./token.
write_report_script() {
    printf '#!/bin/sh\nprintenv MORTISE_LOCK_TOKEN >token\n' >report.sh
    chmod +x report.sh
}

issue_certificates() {
    local new=(req -x509 -newkey ed25519 -noenc)
    openssl "${new[@]}" -subj /CN=ca -keyout ca.key -out ca.crt
    for name in node client; do
        openssl "${new[@]}" -subj /CN=$name -keyout $name.key -out $name.crt -CA ca.crt -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
    done
}
