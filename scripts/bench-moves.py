#!/usr/bin/env python3
"""Times a move of 4,096 slots between two masters, on Mortise and on Valkey. Linux only.

scripts/bench-moves.py target/release/mortise
scripts/bench-moves.py target/release/mortise --appendonly yes
scripts/bench-moves.py target/release/mortise --huge list
"""

import argparse
import statistics
import tempfile
import threading
import time
from binascii import crc_hqx
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from bench_contest import SLOT_COUNT, Cluster
from bench_support import Client, parser_with, peer_command, serving

# Each master starts with half of the slots.
MOVED, KEPT, TARGETS_OWN = (
    range(4096),
    range(4096, SLOT_COUNT // 2),
    range(SLOT_COUNT // 2, SLOT_COUNT),
)
BATCH = 100


def slot_of(key: str) -> int:
    return crc_hqx(key.encode(), 0) % SLOT_COUNT


def keys_in(slots: range) -> Iterator[str]:
    names = (f"key:{number:09}" for number in count())
    return (key for key in names if slot_of(key) in slots)


def pipeline(client: Client, lines: list[str]) -> list[bytes]:
    client.socket.sendall("".join(f"{line}\r\n" for line in lines).encode())
    return [client.replies.readline() for _ in lines]


class Writer(threading.Thread):
    """Sends a batch of SETs every millisecond, follows redirects, and notes its longest wait."""

    def __init__(self, ports: list[int], keys: list[str], batch: int, value: str) -> None:
        super().__init__(daemon=True)
        self.clients = {port: Client(port) for port in ports}
        self.port, self.keys, self.batch, self.value = ports[0], keys, batch, value
        self.writes, self.longest, self.is_done = 0, 0.0, False
        self.errors: list[bytes] = []

    def run(self) -> None:
        while not self.is_done:
            start = self.writes % (len(self.keys) - self.batch + 1)
            lines = [f"SET {key} {self.value}" for key in self.keys[start : start + self.batch]]
            began = time.perf_counter()
            while lines:
                replies = pipeline(self.clients[self.port], lines)
                moved = [reply for reply in replies if reply.startswith(b"-MOVED")]
                self.errors += [it for it in replies if it[:1] == b"-" and it not in moved]
                lines = [line for line, reply in zip(lines, replies) if reply in moved]
                if moved:
                    self.port = int(moved[-1].split(b":")[-1])
            self.longest = max(self.longest, time.perf_counter() - began)
            self.writes += self.batch
            time.sleep(0.001)

    def finish(self) -> None:
        if not self.is_alive():
            raise SystemExit("the writer died")
        self.is_done = True
        self.join()
        if self.errors:
            raise SystemExit(f"the writer got {self.errors[0]!r}")


class Pair:
    """Its ports and clients are the source's, then the target's."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.ports, self.clients = cluster, [*cluster.processes], [*cluster.clients]

    def move(self, key: str) -> float:
        """Times the move until the target serves `key`. The two masters then change parts."""
        source, target = self.clients
        target_id = target.call("CLUSTER MYID").strip()
        began = time.perf_counter()
        source.expect(f"CLUSTER MIGRATESLOTS SLOTSRANGE 0 {MOVED[-1]} NODE {target_id}", "+")
        while target.call(f"EXISTS {key}") != ":1":
            if time.perf_counter() - began > 120:
                raise SystemExit("the move did not end")
            time.sleep(0.002)
        seconds = time.perf_counter() - began
        self.cluster.wait_for(source, f"CLUSTER COUNTKEYSINSLOT {slot_of(key)}", ":0")
        self.clients.reverse()
        self.ports.reverse()
        # Lets the old keys be freed, and the last move be forgotten.
        time.sleep(1.5)
        return seconds

    def move_under(self, writer: Writer, key: str) -> tuple[float, float]:
        """Returns the seconds that it took, and the writer's longest wait in milliseconds."""
        writer.start()
        time.sleep(0.2)
        writer.longest = 0
        seconds = self.move(key)
        writer.finish()
        return seconds, writer.longest * 1000


@contextmanager
def pair_of(name: str, options: argparse.Namespace) -> Iterator[Pair]:
    own = [str(options.mortise), "serve", "--bootstrap", "no"]
    command = [
        *(own if name == "mortise" else peer_command(name)),
        "--appendonly",
        options.appendonly,
    ]
    with ExitStack() as stack:
        processes = {}
        for port in (options.port, options.port + 1):
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            processes[port] = stack.enter_context(serving(command, port, directory))
        cluster = Cluster(processes)
        cluster.share_slots(2)
        cluster.settle(2, name == "mortise")
        yield Pair(cluster)


def spread(figures: list[float], digits: int) -> str:
    low, middle, high = min(figures), statistics.median(figures), max(figures)
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def many_keys(pair: Pair, options: argparse.Namespace) -> str:
    keys, value = [key for key, _ in zip(keys_in(MOVED), range(options.keys))], "v" * options.bytes
    for start in range(0, len(keys), 1000):
        pipeline(pair.clients[0], [f"SET {key} {value}" for key in keys[start : start + 1000]])
    idle = [pair.move(keys[0]) for _ in range(options.rounds)]
    writers = (Writer(pair.ports, keys, BATCH, value) for _ in range(options.rounds))
    busy, waits = zip(*(pair.move_under(writer, keys[0]) for writer in writers))
    return (
        f"idle {spread(idle, 3)} s, under writes {spread(list(busy), 3)} s, "
        f"longest wait for {BATCH} writes {spread(list(waits), 1)} ms"
    )


def huge_key(pair: Pair, options: argparse.Namespace) -> str:
    key, other, element = next(keys_in(MOVED)), next(keys_in(KEPT)), "v" * 1000
    word = {"list": f"RPUSH {key} {{}}", "hash": f"HSET {key} {{}} ", "set": f"SADD {key} {{}}"}
    for start in range(0, 10**6, 1000):
        numbers = range(start, start + 1000)
        pipeline(pair.clients[0], [word[options.huge].format(n) + element for n in numbers])
    other_there = next(keys_in(TARGETS_OWN))
    there = Writer(pair.ports[::-1], [other_there], 1, "v")
    there.start()
    seconds, wait = pair.move_under(Writer(pair.ports, [other], 1, "v"), key)
    there.finish()
    return (
        f"1 GB in {seconds:.1f} s; longest wait for a write to another slot: "
        f"{wait:.0f} ms on the source, {there.longest * 1000:.0f} ms on the target"
    )


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("mortise", type=Path)
    parser.add_argument("--keys", type=int, default=500_000)
    parser.add_argument("--bytes", type=int, default=32, help="of each value")
    parser.add_argument("--huge", choices=["list", "hash", "set"], help="move one key of 1 GB")
    parser.add_argument("--appendonly", choices=["yes", "no"], default="no")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--port", type=int, default=7960)
    options = parser.parse_args()
    for name in ("mortise", "valkey"):
        with pair_of(name, options) as pair:
            print(f"{name}: {(huge_key if options.huge else many_keys)(pair, options)}", flush=True)


if __name__ == "__main__":
    main()
