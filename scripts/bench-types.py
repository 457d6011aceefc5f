#!/usr/bin/env python3
"""Times each type's main commands on Mortise, Redis and Valkey, and weighs its values.

scripts/bench-types.py target/release/mortise
scripts/bench-types.py target/release/mortise list hash --sizes 1000 --seconds 0.1 --only POP

Speed is thousands of pipelined commands per second of the server's CPU time, without a log.
Memory is the growth of `used_memory`.
"""

import argparse
import itertools
import math
import os
import random
import re
import time
from collections.abc import Iterator

from bench_contest import LOAD_CPU, Cluster, Setup, Table, contest, parser_for
from bench_support import Client
from bench_workloads import FAMILIES, Family

CONNECTIONS = 4
# Small values are spread over as many keys as it takes to hold this many elements.
LEAST_ELEMENTS = 200_000
# Requests are prepared once and sent in passes. This becomes the pass's number.
PASS = "@@@@@@@@"
PREPARED_CASES = 32_768
# `used_memory` moves by some hundreds of kilobytes by itself.
LEAST_WEIGHED_BYTES = 2 << 20
GROWING_CASES = 200_000
BATCH_END = b"+PONG\r\n"


def encode(commands: str) -> bytes:
    lines = []
    for words in filter(None, map(str.split, commands.split(";"))):
        lines.append(f"*{len(words)}\r\n")
        lines += [f"${len(word)}\r\n{word}\r\n" for word in words]
    return "".join(lines).encode()


class Data:
    """The values of one size, and requests about them."""

    def __init__(self, size: int, element_bytes: int) -> None:
        self.size, self.element_bytes = size, element_bytes
        self.keys = [f"{{t}}{number}" for number in range(max(1, LEAST_ELEMENTS // size))]

    def words(self, index: int) -> dict[str, object]:
        # Places lie on a square grid, about 100 m apart.
        row, column = divmod(index, math.isqrt(self.size))
        return {
            "index": index,
            "next": index + 9,
            "member": f"m{index:0{self.element_bytes - 1}}",
            "place": f"{10 + column / 1000:.3f} {row / 1000:.3f}",
        }

    def fill(self, family: Family) -> Iterator[bytes]:
        command, element = family.fill
        for start in range(0, self.size, 500):
            indexes = range(start, min(start + 500, self.size))
            words = " ".join(element.format(key="{key}", **self.words(at)) for at in indexes)
            yield from (encode(f"{command} {words}".replace("{key}", key)) for key in self.keys)
        yield from (encode(family.after_fill.format(key=key)) for key in self.keys)

    def requests(self, case: str) -> list[bytes]:
        rng = random.Random(1)

        def request(serial: int) -> str:
            return case.format(
                key=rng.choice(self.keys),
                other=rng.choice(self.keys),
                size=self.size,
                new=f"n{PASS}{serial}".ljust(self.element_bytes, "x"),
                id=f"{PASS}-{serial}",
                number=f"{PASS}{serial}",
                **self.words(rng.randrange(self.size)),
            )

        return [encode(request(serial)) for serial in range(PREPARED_CASES)]


class Server:
    def __init__(self, cluster: Cluster) -> None:
        self.control = cluster.clients[0]
        self.sockets = [Client(cluster.port).socket for _ in range(CONNECTIONS)]
        self.passes = itertools.count(10 ** (len(PASS) - 1))

    def exchange(self, batches: list[bytes]) -> None:
        """Sends each batch on a connection of its own, and reads the replies."""
        for connection, batch in zip(self.sockets, batches, strict=False):
            connection.sendall(batch + b"*1\r\n$4\r\nPING\r\n")
        errors = []
        for connection in self.sockets[: len(batches)]:
            replies = bytearray(b"\n")
            while not replies.endswith(BATCH_END):
                if not (received := connection.recv(1 << 18)):
                    raise SystemExit("a server closed its connection")
                replies += received
            errors += re.findall(rb"\n-([A-Z].{,60})", replies)
        if errors:
            raise SystemExit(f"a server replied {errors[0].decode().strip()}")

    def settled_memory(self) -> int:
        """Waits for what is freed or rehashed in the background."""
        before = math.inf
        while (now := int(self.control.info("memory")["used_memory"])) < before - 4096:
            before = now
            time.sleep(0.15)
        return now

    def load(self, requests: list[bytes]) -> int:
        """Replaces the data, and returns how many bytes it takes."""
        self.control.expect("FLUSHALL SYNC", "+OK")
        empty = self.settled_memory()
        for start in range(0, len(requests), 50):
            self.exchange([b"".join(requests[start : start + 50])])
        return self.settled_memory() - empty

    def speed(
        self, requests: list[bytes], pipeline: int, seconds: float, ordered: bool, most: float
    ) -> float:
        """Requests per CPU-second. Slow ones go in shorter pipelines, to end on time."""
        number, at = str(next(self.passes)).encode(), 0
        depth, done, cpu, end = 1, 0, self.control.cpu_seconds(), time.monotonic() + seconds
        connections = 1 if ordered else CONNECTIONS
        while (began := time.monotonic()) < end and done < most:
            count = depth * connections
            if at + count > len(requests):
                number, at = str(next(self.passes)).encode(), 0
            batches = (b"".join(requests[i : i + depth]) for i in range(at, at + count, depth))
            self.exchange([batch.replace(PASS.encode(), number) for batch in batches])
            at, done = at + count, done + count
            if time.monotonic() - began < seconds / 8:
                depth = min(depth * 4, pipeline)
        return done / (self.control.cpu_seconds() - cpu)


def measure(
    servers: list[Server], name: str, data: Data, table: Table, options: argparse.Namespace
) -> None:
    family, group = FAMILIES[name], f"{name} of {data.size:,} x {data.element_bytes:,} B"
    fill, elements = list(data.fill(family)), data.size * len(data.keys)
    weights = [server.load(fill) / elements for server in servers]
    if max(weights) * elements < LEAST_WEIGHED_BYTES:
        print(f"A {group} is too small to weigh.")
    else:
        table.add(
            "memory", f"bytes for each element in a {group}", 0, [weights], less_is_better=True
        )
    for case in (family.whole if data.size <= 1000 else []) + [*family.cases, *family.growing]:
        what, thousands = re.sub("[{}]", "", case), (case.count(";") + 1) / 1000
        if re.search(options.only, what):
            seconds, most = options.seconds, math.inf
            if case in family.growing:
                seconds, most = math.inf, GROWING_CASES
            run = (data.requests(case), options.pipeline, seconds, "{id}" in case, most)
            rounds = [[it.speed(*run) * thousands for it in servers] for _ in range(options.rounds)]
            table.add(group, what, options.pipeline, rounds)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("families", nargs="*", help=f"some of {', '.join(FAMILIES)}")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1000, 1_000_000])
    parser.add_argument("--element-bytes", type=int, default=16)
    parser.add_argument("--pipeline", type=int, default=64)
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"no such family: {', '.join(unknown)}")
    table = Table(options.csv)
    with contest(options, Setup()) as clusters:
        os.sched_setaffinity(0, [LOAD_CPU])
        servers = [Server(cluster) for cluster in clusters]
        for name, size in itertools.product(options.families or FAMILIES, options.sizes):
            measure(servers, name, Data(size, options.element_bytes), table, options)


if __name__ == "__main__":
    main()
