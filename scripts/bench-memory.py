#!/usr/bin/env python3
"""Measures eviction, compaction and background freeing on Mortise, Redis and Valkey.

scripts/bench-memory.py target/release/mortise
scripts/bench-memory.py target/release/mortise shift delete --servers mortise

docs/memory.md gives the method. Linux only. The peers come from REDIS_BIN and VALKEY_BIN, or are
installed as for the interop tests.
"""

import argparse
import itertools
import random
import re
import tempfile
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench_support import PEERS, Client, parser_with, peer_command, serving, take_slots

MB = 1 << 20
PIPELINE = 200
GET = b"*2\r\n$3\r\nGET\r\n$12\r\nk:%010d\r\n"
BATCH_END = b"+PONG\r\n"
SMALL_BYTES, LARGE_BYTES = 200, 3000
ZIPF_EXPONENT = 0.99
# Keys from here on are in no trace, and so never asked for twice.
FRESH = 10**9


def bulk(size: int) -> bytes:
    return b"$%d\r\n%s\r\n" % (size, b"v" * size)


class Server:
    def __init__(self, pid: int, control: Client, port: int) -> None:
        self.pid, self.control, self.socket = pid, control, Client(port).socket

    def exchange(self, template: bytes, numbers: Iterable[int]) -> bytes:
        """Sends one request for each number, and returns the replies."""
        self.socket.sendall(b"".join([template % number for number in numbers]) + b"PING\r\n")
        replies = b""
        while not replies.endswith(BATCH_END):
            if not (received := self.socket.recv(1 << 18)):
                raise SystemExit("a server closed its connection")
            replies += received
        if error := re.search(rb"-[A-Z].*", replies):
            raise SystemExit(f"a server replied {error[0]!r}")
        return replies

    def stream(self, template: bytes, numbers: Sequence[int]) -> None:
        for start in range(0, len(numbers), PIPELINE):
            self.exchange(template, numbers[start : start + PIPELINE])

    def set(self, keys: Sequence[int], size: int) -> None:
        self.stream(b"*3\r\n$3\r\nSET\r\n$12\r\nk:%010d\r\n" + bulk(size), keys)

    def cache(self, trace: Sequence[int]) -> int:
        """Gets each key and sets those that are missing. Returns how many were."""
        hit, misses = bulk(SMALL_BYTES), 0
        for start in range(0, len(trace), PIPELINE):
            keys = trace[start : start + PIPELINE]
            missed = self.exchange(GET, keys).replace(hit, b"\0").replace(b"$-1\r\n", b"\1")
            missing = list(itertools.compress(keys, missed))
            self.set(missing, SMALL_BYTES)
            misses += len(missing)
        return misses

    def limit(self, size: int, policy: str) -> None:
        self.control.expect(f"CONFIG SET maxmemory {size} maxmemory-policy {policy}", "+OK")

    def resident(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024

    def figure(self, section: str, name: str) -> int:
        return int(self.control.info(section)[name])

    def slowest_reply_ms(self, is_over: Callable[[], bool]) -> float:
        """Of single GETs, with time between them so that the client leaves a core free."""
        slowest, keys = 0.0, itertools.count(FRESH)
        while not is_over():
            for _ in range(50):
                began = time.perf_counter()
                self.exchange(GET, [next(keys)])
                slowest = max(slowest, time.perf_counter() - began)
                time.sleep(0.0002)
        return slowest * 1000


@contextmanager
def started(name: str, options: argparse.Namespace) -> Iterator[Server]:
    own = [options.mortise, "serve", "--threads", "1"]
    command = [*(own if name == "mortise" else peer_command(name)), "--appendonly", "no"]
    with (
        tempfile.TemporaryDirectory() as directory,
        serving(command, options.port, directory) as process,
    ):
        yield Server(process.pid, take_slots(process, options.port), options.port)


def zipf_trace(keys: int, length: int, scan_length: int) -> Sequence[int]:
    """With a `scan_length`, that many fresh keys follow every three times as many requests."""
    uniform, power, fresh = random.Random(1).random, 1 - ZIPF_EXPONENT, itertools.count(FRESH)
    span, trace = keys**power - 1, array("I")
    while len(trace) < length:
        count = 3 * scan_length or length
        trace.extend(int((span * uniform() + 1) ** (1 / power)) for _ in range(count))
        trace.extend(itertools.islice(fresh, scan_length))
    return trace[:length]


def limit_for(name: str, options: argparse.Namespace) -> int:
    """The `maxmemory` under which the server's resident memory comes to `--resident-mb`."""
    target, first = options.resident_mb * MB, 0
    limit = target // 2
    with started(name, options) as server:
        for _ in range(4):
            server.limit(limit, "allkeys-lru")
            enough = server.figure("stats", "evicted_keys") + target // SMALL_BYTES // 8
            while server.figure("stats", "evicted_keys") < enough:
                server.set(range(first, first := first + 20_000), SMALL_BYTES)
            limit += (target - server.resident()) * 9 // 10
    return int(limit)


def traces(options: argparse.Namespace) -> None:
    unit = options.resident_mb * MB // 250
    limits = {name: limit_for(name, options) for name in options.servers}
    print("trace        policy  server   limit MB  resident MB     keys  hit %  k/s trace  k/s SET")
    for title, scan_length in (("Zipf", 0), ("with scans", unit // 2)):
        trace = zipf_trace(10 * unit, 8 * unit, scan_length)
        warming, measured = trace[: 4 * unit], trace[4 * unit :]
        for policy, name in itertools.product(("lru", "lfu"), options.servers):
            with started(name, options) as server:
                server.limit(limits[name], f"allkeys-{policy}")
                server.cache(warming)
                began = server.control.cpu_seconds()
                misses = server.cache(measured)
                traced = server.control.cpu_seconds()
                resident, keys = server.resident(), server.control.call("DBSIZE")[1:]
                server.set(range(2 * FRESH, 2 * FRESH + unit), SMALL_BYTES)
                sets = unit / (server.control.cpu_seconds() - traced)
            print(
                f"{title:12} {policy:7} {name:8} {limits[name] / MB:8.1f} {resident / MB:12.1f}"
                f" {keys:>8} {100 - 100 * misses / len(measured):6.2f}"
                f" {(len(measured) + misses) / (traced - began) / 1000:10.0f} {sets / 1000:8.0f}",
                flush=True,
            )


def shift(server: Server, options: argparse.Namespace) -> str:
    limit = options.limit_mb * MB
    server.limit(limit, "allkeys-random")
    server.set(range(limit // SMALL_BYTES), SMALL_BYTES)
    before, began = server.resident(), time.monotonic()
    server.set(range(FRESH, FRESH + 2 * limit // LARGE_BYTES), LARGE_BYTES)
    return (
        f"resident {before / limit:.2f}x of the limit before, {server.resident('VmHWM') / limit:.2f}x"
        f" at most, {server.resident() / limit:.2f}x after {time.monotonic() - began:.1f} s;"
        f" {server.figure('memory', 'used_memory') / limit:.2f}x in use"
    )


def after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def delete(server: Server, options: argparse.Namespace) -> str:
    for start in range(0, options.elements, 1000):
        pairs = " ".join(f"{n * 7919 % 1000003} m{n}" for n in range(start, start + 1000))
        server.control.expect(f"ZADD huge {pairs}", ":1000")
    idle, began = server.slowest_reply_ms(after(1)), time.perf_counter()
    server.control.expect("DEL huge", ":1")
    own = (time.perf_counter() - began) * 1000
    others = server.slowest_reply_ms(after(1))
    left = server.figure("memory", "used_memory") / MB
    return (
        f"DEL took {own:.2f} ms; slowest GET {others:.2f} ms in the next second,"
        f" {idle:.2f} ms in the one before; {left:.0f} MB left in use"
    )


def expire(server: Server, options: argparse.Namespace) -> str:
    due = time.time() + 1 + options.elements * 3e-6
    request = b"SET k:%%010d v PXAT %d\r\n" % (due * 1000)
    server.stream(request, range(options.elements))
    if time.time() > due:
        raise SystemExit("the keys expired before all were set; is the machine busy?")
    time.sleep(due - time.time())
    is_late = after(60)
    slowest = server.slowest_reply_ms(lambda: server.control.call("DBSIZE") == ":0" or is_late())
    left = server.control.call("DBSIZE")[1:]
    return f"{left} keys left after {time.time() - due:.1f} s; slowest GET {slowest:.2f} ms"


def main() -> None:
    cases = {"shift": shift, "delete": delete, "expire": expire}
    parser = parser_with(__doc__)
    parser.add_argument("mortise", help="the binary")
    parser.add_argument("cases", nargs="*", help=f"traces, {', '.join(cases)}; by default all")
    parser.add_argument("--servers", nargs="+", default=["mortise", *PEERS])
    parser.add_argument("--resident-mb", type=int, default=200, help="for traces")
    parser.add_argument("--limit-mb", type=int, default=1024, help="for shift")
    parser.add_argument("--elements", type=int, default=5_000_000, help="for delete and expire")
    parser.add_argument("--port", type=int, default=7900)
    options = parser.parse_args()
    if unknown := {*options.cases} - {"traces", *cases} | {*options.servers} - {"mortise", *PEERS}:
        parser.error(f"unknown: {', '.join(unknown)}")
    for case in options.cases or ["traces", *cases]:
        if case == "traces":
            traces(options)
            continue
        for name in options.servers:
            with started(name, options) as server:
                print(f"{case:7} {name:8} {cases[case](server, options)}", flush=True)


if __name__ == "__main__":
    main()
