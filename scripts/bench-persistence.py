#!/usr/bin/env python3
"""Measures snapshots, restarts and `appendfsync always` on Mortise, Redis or Valkey. Linux only.

scripts/bench-persistence.py snapshot target/release/mortise serve
scripts/bench-persistence.py --one-slot snapshot valkey-server --cluster-enabled yes
scripts/bench-persistence.py always redis-server --cluster-enabled yes
"""

import argparse
import csv
import random
import string
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from bench_support import Client, parser_with, resident_bytes, running, serving, take_slots

# Random, so that the peers' compression does not shrink their snapshots.
VALUE = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=100))
QUIET_SECONDS = 5


class Bench:
    def __init__(self, options: argparse.Namespace, directory: str) -> None:
        self.options, self.directory = options, directory
        self.key = "{a}:__rand_int__" if options.one_slot else "key:__rand_int__"

    def server(self, *flags: str) -> AbstractContextManager[subprocess.Popen[bytes]]:
        return serving([*self.options.server, *flags], self.options.port, self.directory)

    def writes(self, keys: int, count: int, pipeline: int, *flags: str) -> list[str]:
        numbers = {"-p": self.options.port, "-r": keys, "-n": count, "-P": pipeline}
        words = [str(word) for pair in numbers.items() for word in pair]
        return [self.options.load_generator, "--csv", *words, *flags, "SET", self.key, VALUE]

    def probe(self, client: Client, pid: int, what: str, is_over: Callable[[], bool]) -> int:
        """Times one SET each millisecond, and returns the highest resident memory that it saw."""

        def commands() -> int:
            return int(client.call("INFO stats").split("total_commands_processed:")[1].split()[0])

        delays: list[float] = []
        peak, began, before = 0, time.monotonic(), commands()
        while len(delays) % 20 or not delays or not is_over():
            sent = time.perf_counter()
            client.expect("SET {a}probe 1", "+OK")
            delays.append((time.perf_counter() - sent) * 1000)
            peak = max(peak, resident_bytes(pid))
            time.sleep(0.001)
        seconds = time.monotonic() - began
        delays.sort()
        median, p99, p999 = (delays[int(len(delays) * share)] for share in (0.5, 0.99, 0.999))
        print(
            f"{what}: {seconds:.1f} s, {(commands() - before) / seconds / 1000:.0f}k writes/s, "
            f"reply p50 {median:.1f}, p99 {p99:.1f}, p99.9 {p999:.1f}, worst {delays[-1]:.1f} ms"
        )
        return peak

    def snapshot(self) -> None:
        keys, flags = self.options.keys, ("--appendonly", self.options.appendonly)
        with self.server(*flags) as server:
            client = take_slots(server, self.options.port)
            fill = self.writes(keys, keys, 100, "--sequential")
            subprocess.run(fill, stdout=subprocess.DEVNULL, check=True)
            client.expect("DBSIZE", f":{keys}")
            with running(self.writes(keys, 2_000_000_000, 16)):
                time.sleep(1)
                end = time.monotonic() + QUIET_SECONDS
                usual = self.probe(client, server.pid, "without", lambda: time.monotonic() > end)
                asked = time.perf_counter()
                client.expect("BGSAVE", "+Background saving started")
                print(f"BGSAVE replied in {(time.perf_counter() - asked) * 1000:.1f} ms")

                def is_saved() -> bool:
                    return client.info("persistence")["rdb_bgsave_in_progress"] == "0"

                peak = self.probe(client, server.pid, "during", is_saved)
            fields = client.info("persistence")
            if fields["rdb_last_bgsave_status"] != "ok":
                raise SystemExit("the snapshot failed")
            # What a forked child held on its own.
            peak += int(fields.get("rdb_last_cow_size", 0))
            print(f"memory: {usual / 1e6:.0f} MB, peak {peak / usual:.2f}x")
        began = time.monotonic()
        with self.server(*flags):
            print(f"restart: {time.monotonic() - began:.2f} s")
            Client(self.options.port).expect("DBSIZE", f":{keys + 1}")

    def always(self) -> None:
        with self.server("--appendonly", "yes", "--appendfsync", "always") as server:
            take_slots(server, self.options.port)
            for pipeline in (16, 64):
                output = subprocess.check_output(self.writes(10**6, 3 * 10**6, pipeline), text=True)
                row = next(csv.DictReader(output.splitlines()))
                print(f"pipeline {pipeline}: {float(row['rps']) / 1000:.0f}k SET/s")


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--keys", type=int, default=10_000_000, help="a multiple of 5,000")
    parser.add_argument("--one-slot", action="store_true", help="give every key one hash tag")
    parser.add_argument("--appendonly", choices=["yes", "no"], default="no")
    parser.add_argument("--port", type=int, default=7900)
    parser.add_argument("--load-generator", default="valkey-benchmark", help="Valkey 9's")
    parser.add_argument("test", choices=["snapshot", "always"])
    parser.add_argument("server", nargs=argparse.REMAINDER, help="the command that starts it")
    options = parser.parse_args()
    if not options.server:
        parser.error("give the command that starts the server")
    with tempfile.TemporaryDirectory() as directory:
        getattr(Bench(options, directory), options.test)()


if __name__ == "__main__":
    main()
