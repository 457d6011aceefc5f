#!/usr/bin/env python3
"""Resident memory for each idle connection, beside Redis and Valkey. Fails if either needs less."""

import argparse
import socket
import tempfile
import time

from bench_support import (
    PEERS,
    allow_most_files,
    peer_command,
    resident_bytes,
    serving,
    take_slots,
    wait_until,
)

# The peers shrink an idle client's buffers, and every allocator returns pages, only after a while.
SETTLING_SECONDS = 15


def settled_bytes(pid: int) -> int:
    time.sleep(SETTLING_SECONDS)
    return resident_bytes(pid)


def ask_all(clients: list[socket.socket], request: bytes, reply_start: bytes) -> None:
    for client in clients:
        client.sendall(request)
    if not all(client.recv(200).startswith(reply_start) for client in clients):
        raise SystemExit("a client was not served")


def measure(command: list[str], port: int, count: int) -> list[int]:
    """Bytes for each connection: before it has spoken, after a GET, and after AUTH as well."""
    command = [*command, "--maxclients", str(count + 100)]
    with tempfile.TemporaryDirectory() as directory, serving(command, port, directory) as server:
        observer = take_slots(server, port)
        observer.expect(f"SET key {'v' * 100}", "+OK")
        empty = settled_bytes(server.pid)
        clients = [socket.create_connection(("127.0.0.1", port)) for _ in range(count)]
        wait_until(server, lambda: int(observer.info("clients")["connected_clients"]) > count)
        sizes = [settled_bytes(server.pid)]
        ask_all(clients, b"*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n", b"$100\r\n")
        sizes.append(settled_bytes(server.pid))
        observer.expect("CONFIG SET requirepass secret", "+OK")
        ask_all(clients, b"*2\r\n$4\r\nAUTH\r\n$6\r\nsecret\r\n", b"+OK\r\n")
        sizes.append(settled_bytes(server.pid))
        for client in clients:
            client.close()
    return [(size - empty) // count for size in sizes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mortise", help="the binary")
    parser.add_argument("--connections", type=int, default=10_000)
    parser.add_argument("--port", type=int, default=7970)
    options = parser.parse_args()
    allow_most_files()
    commands = {"mortise": [options.mortise, "serve"]}
    commands |= {name: peer_command(name) for name in PEERS}
    costs = {}
    print(f"{'bytes each':10} {'connected':>10} {'after GET':>10} {'after AUTH':>10}")
    for port, (name, command) in enumerate(commands.items(), options.port):
        costs[name] = measure(command, port, options.connections)
        print(f"{name:10}", *(f"{cost:10}" for cost in costs[name]), flush=True)
    if any(ours >= theirs for name in PEERS for ours, theirs in zip(costs["mortise"], costs[name])):
        raise SystemExit("a peer needs no more")


if __name__ == "__main__":
    main()
