#!/usr/bin/env python3
"""Measures messages delivered per CPU-second by Mortise, Redis or Valkey servers on this machine.

scripts/bench-pubsub.py 6379 6380 6381
"""

import socket
import statistics
import sys
import time
from contextlib import ExitStack

ROUNDS = 3
ROUND_SECONDS = 0.5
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


def cpu_seconds(connection: socket.socket) -> float:
    connection.sendall(encode(b"INFO", b"cpu"))
    fields = dict(line.split(":") for line in connection.recv(4096).decode().split() if ":" in line)
    return float(fields["used_cpu_sys"]) + float(fields["used_cpu_user"])


def measure(port: int, count: int, pipeline: int, size: int, by_pattern: bool) -> float:
    with ExitStack() as stack:
        publisher, *subscribers = (
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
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

        delivered, before = 0, cpu_seconds(publisher)
        deadline = time.monotonic() + ROUND_SECONDS
        while time.monotonic() < deadline:
            publisher.sendall(requests)
            skip(publisher, pipeline * len(b":%d\r\n" % count))
            for subscriber in subscribers:
                skip(subscriber, pipeline * message_bytes)
            delivered += pipeline * count
        return delivered / (cpu_seconds(publisher) - before)


if __name__ == "__main__":
    ports = [int(port) for port in sys.argv[1:]]
    print("subscribers, pipeline, bytes, pattern:", *ports)
    for load in LOADS:
        rounds = [[measure(port, *load) for port in ports] for _ in range(ROUNDS)]
        print(f"{load}:", *(f"{statistics.median(rates) / 1000:,.0f}k" for rates in zip(*rounds)))
