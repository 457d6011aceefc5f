#!/usr/bin/env python3
"""Thousands of messages delivered per second of server CPU time, by Mortise, Redis and Valkey.

scripts/bench-pubsub.py target/release/mortise
"""

import os
import re
import socket
import time
from contextlib import ExitStack

from bench_contest import LOAD_CPU, Cluster, Setup, Table, contest, parser_for

# Subscribers, messages sent at a time, bytes in each, and whether the subscription is to a pattern.
LOADS = [
    (100, 512, 64, False),
    (100, 512, 64, True),
    (1, 512, 64, False),
    (100, 64, 64, False),
    (100, 64, 64, True),
    (1, 64, 64, False),
    (100, 16, 4096, False),
    (100, 1, 64, False),
]
SINK = memoryview(bytearray(1 << 20))


def encode(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)


def skip(connection: socket.socket, count: int) -> None:
    if connection.recv_into(SINK[:count], count, socket.MSG_WAITALL) != count:
        raise SystemExit("the server closed a connection")


def measure(
    server: Cluster, seconds: float, count: int, pipeline: int, size: int, by_pattern: bool
) -> float:
    with ExitStack() as stack:
        publisher, *subscribers = (
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            for _ in range(1 + count)
        )
        channel, payload = b"bench:%d" % time.time_ns(), bytes(size)
        for subscriber in subscribers:
            request = (b"PSUBSCRIBE", channel + b"*") if by_pattern else (b"SUBSCRIBE", channel)
            subscriber.sendall(encode(*request))
            subscriber.recv(4096)
        head = (b"pmessage", channel + b"*") if by_pattern else (b"message",)
        message_bytes = len(encode(*head, channel, payload))
        requests = encode(b"PUBLISH", channel, payload) * pipeline

        delivered, before = 0, server.cpu_seconds()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            publisher.sendall(requests)
            skip(publisher, pipeline * len(b":%d\r\n" % count))
            for subscriber in subscribers:
                skip(subscriber, pipeline * message_bytes)
            delivered += pipeline * count
        return delivered / (server.cpu_seconds() - before) / 1000


def main() -> None:
    options = parser_for(__doc__).parse_args()
    table = Table(options.csv)
    with contest(options, Setup()) as servers:
        os.sched_setaffinity(0, [LOAD_CPU])
        for load in LOADS:
            count, pipeline, size, by_pattern = load
            name = f"{size} B to {count}{' by a pattern' * by_pattern}, pipeline {pipeline}"
            if re.search(options.only, name):
                run = (options.seconds, *load)
                rounds = [[measure(it, *run) for it in servers] for _ in range(options.rounds)]
                table.add("pub/sub", name, pipeline, rounds)


if __name__ == "__main__":
    main()
