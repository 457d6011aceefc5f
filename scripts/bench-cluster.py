#!/usr/bin/env python3
"""Thousands of commands per second of the CPU time of three masters and three replicas.

scripts/bench-cluster.py target/release/mortise

The load comes from real cluster clients, and the log is on. It needs the Python package `redis`.
"""

import os
import random
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from bench_contest import LOAD_CPU, Cluster, Setup, Table, contest, parser_for
from bench_support import peer_command
from redis import RedisCluster

KEYS = 100_000
VALUE = "v" * 32
SETUP = Setup("--appendonly yes", masters=3, replicas_each=1)

# Given a port, a pipeline and seconds, sends GETs and SETs and returns how many.
Driver = Callable[[int, int, float], int]


def valkey_benchmark(port: int, pipeline: int, seconds: float) -> int:
    # It cannot run for a time, so this is about what the peers do in that time.
    count = int(seconds * 30_000 * pipeline**0.5)
    program = Path(peer_command("valkey")[0]).with_name("valkey-benchmark")
    flags = (
        f"--cluster -p {port} -t set,get -r {KEYS} -d {len(VALUE)} -c 48 -P {pipeline} -n {count}"
    )
    output = subprocess.run([program, *flags.split()], check=True, capture_output=True, text=True)
    done = [int(it) for it in re.findall(r"(\d+) requests completed", output.stdout)]
    if len(done) != 2:
        raise SystemExit(f"valkey-benchmark failed: {output.stderr}")
    return sum(done)


def redis_py(port: int, pipeline: int, seconds: float) -> int:
    count, end = 0, time.monotonic() + seconds
    with RedisCluster(host="127.0.0.1", port=port) as client:
        while time.monotonic() < end:
            batch = client.pipeline()
            for key in random.sample(range(KEYS), pipeline // 2):
                batch.set(f"key:{key}", VALUE)
                batch.get(f"key:{key}")
            count += len(batch.execute())
    return count


LOADS: list[tuple[str, Driver, int]] = [
    ("valkey-benchmark", valkey_benchmark, 1),
    ("valkey-benchmark", valkey_benchmark, 32),
    ("redis-py", redis_py, 500),
]


def rate(cluster: Cluster, driver: Driver, pipeline: int, seconds: float) -> float:
    before = cluster.cpu_seconds()
    return driver(cluster.port, pipeline, seconds) / (cluster.cpu_seconds() - before) / 1000


def main() -> None:
    options = parser_for(__doc__).parse_args()
    table = Table(options.csv)
    with contest(options, SETUP) as clusters:
        os.sched_setaffinity(0, [LOAD_CPU])
        for name, driver, pipeline in LOADS:
            if re.search(options.only, name):
                run = (driver, pipeline, options.seconds)
                rounds = [[rate(it, *run) for it in clusters] for _ in range(options.rounds)]
                table.add("cluster", f"{name}, pipeline {pipeline}", pipeline, rounds)


if __name__ == "__main__":
    main()
