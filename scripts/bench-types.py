#!/usr/bin/env python3
"""Times each type's main commands on Mortise, Redis and Valkey, and weighs its values.

scripts/bench-types.py target/release/mortise
scripts/bench-types.py target/release/mortise list hash --sizes 1000 --seconds 0.1 --only POP

Speed is pipelined commands per second of the server's CPU time, on one thread and without a log.
Memory is the growth of `used_memory`. A ratio above 1 means that Mortise beats the better peer.
The peers come from REDIS_BIN and VALKEY_BIN, or are installed as for the interop tests.
"""

import argparse
import itertools
import math
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack

from bench_support import PEERS, Client, peer_command, serving, take_slots
from bench_workloads import FAMILIES, Family

CONNECTIONS = 4
# Small values are spread over as many keys as it takes to hold this many elements.
LEAST_ELEMENTS = 200_000
# Requests are prepared once and sent in passes. This becomes the pass's number.
PASS = "@@@@@@@@"
PREPARED_CASES = 32_768
BATCH_END = b"+PONG\r\n"


class RefusedError(Exception):
    pass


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
    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.control = take_slots(process, port)
        self.sockets = [Client(port).socket for _ in range(CONNECTIONS)]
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
            raise RefusedError(errors[0].decode().strip())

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

    def speed(self, requests: list[bytes], pipeline: int, seconds: float, ordered: bool) -> float:
        """Requests per CPU-second. Slow ones go in shorter pipelines, to end on time."""
        number, at = str(next(self.passes)).encode(), 0
        depth, done, cpu, end = 1, 0, self.control.cpu_seconds(), time.monotonic() + seconds
        connections = 1 if ordered else CONNECTIONS
        while (began := time.monotonic()) < end:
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
    servers: list[Server], family: Family, data: Data, options: argparse.Namespace
) -> Iterator[tuple[float, str, list[float]]]:
    """Yields a ratio, what was measured and each server's figure. What is refused scores 0."""
    what = "filling"
    try:
        fill, elements = list(data.fill(family)), data.size * len(data.keys)
        weights = [server.load(fill) / elements for server in servers]
        yield min(weights[1:]) / weights[0], "bytes per element", weights
        for case in (family.whole if data.size <= 1000 else []) + family.cases:
            what = re.sub("[{}]", "", case)
            if re.search(options.only, what):
                run = (data.requests(case), options.pipeline, options.seconds, "{id}" in case)
                rates = [server.speed(*run) * (case.count(";") + 1) / 1000 for server in servers]
                yield rates[0] / max(rates[1:]), f"k/s {what}", rates
    except RefusedError as error:
        yield 0, f"{what} failed, and ended the family: {error}", []


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mortise", help="the program")
    parser.add_argument("families", nargs="*", help=f"some of {', '.join(FAMILIES)}")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1000, 1_000_000])
    parser.add_argument("--element-bytes", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=1, help="for each case on each server")
    parser.add_argument("--pipeline", type=int, default=64)
    parser.add_argument("--only", default="", help="a regular expression that picks cases")
    parser.add_argument("--port", type=int, default=7900, help="the first of three")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"no such family: {', '.join(unknown)}")
    commands = [[options.mortise, "serve", "--threads", "1"], *map(peer_command, PEERS)]
    rows = []
    with ExitStack() as stack:
        started = []
        for port, command in enumerate(commands, options.port):
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            server = serving([*command, "--appendonly", "no"], port, directory)
            started.append((stack.enter_context(server), port))
        servers = list(itertools.starmap(Server, started))
        print(f"{'ratio':>6}{'family':>12}{'size':>9}{'Mortise':>10}{'Redis':>10}{'Valkey':>10}")
        for name, size in itertools.product(options.families or FAMILIES, options.sizes):
            data = Data(size, options.element_bytes)
            for ratio, what, figures in measure(servers, FAMILIES[name], data, options):
                shown = "".join(f"{figure:10.2f}" for figure in figures)
                rows.append((ratio, f"{ratio:6.2f}{name:>12}{size:9}{shown}  {what}"))
                print(rows[-1][1], flush=True)
    print("\nThe worst first:", *(row for _, row in sorted(rows)[:15]), sep="\n")
    if min(rows)[0] == 0:
        raise SystemExit("a server refused a command")


if __name__ == "__main__":
    main()
