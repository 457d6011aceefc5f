#!/usr/bin/env python3
"""Thousands of commands per second of server CPU time, on Mortise, Redis and Valkey.

scripts/bench-sweep.py target/release/mortise
scripts/bench-sweep.py target/release/mortise --only 'headline|TLS' --seconds 0.3

The servers share one CPU and take turns, and the load runs on another. bench_loads.py has the loads.
"""

import argparse
import re
from collections import defaultdict

from bench_contest import Cluster, Table, contest, parser_for
from bench_loads import GROUPS, SET, Data, Load

# With less, the growth of resident memory says more about the allocator than about the keys.
LEAST_WEIGHED_BYTES = 30 << 20


def fill(cluster: Cluster, data: Data) -> float:
    """Returns the growth of resident memory for each key."""
    before = cluster.resident_bytes()
    shape = {"keys": data.keys, "value_bytes": data.value_bytes, "connections": 2, "pipeline": 30}
    cluster.run(data.fill, choice="each-once", **shape)
    return (cluster.resident_bytes() - before) / data.keys


def rate(cluster: Cluster, load: Load, options: argparse.Namespace) -> float:
    report = cluster.run(
        load.commands,
        keys=load.keys or load.data.keys,
        value_bytes=load.data.value_bytes,
        connections=load.connections,
        pipeline=load.pipeline,
        choice=load.choice,
        resp3=load.resp3,
        seconds=options.seconds,
    )
    return report["commands"] / report["cpu"] / 1000


def main() -> None:
    options = parser_for(__doc__).parse_args()
    chosen = defaultdict(list)
    for group, loads in GROUPS.items():
        for load in loads:
            if re.search(options.only, f"{group} {load.name}"):
                chosen[load.data].append((group, load))
    if not chosen:
        raise SystemExit("no load has such a name")
    table = Table(options.csv)
    for data, its_loads in chosen.items():
        with contest(options, data.setup) as clusters:
            weights = [fill(cluster, data) for cluster in clusters]
            is_plain = data == Data(data.keys, data.value_bytes, SET)
            if is_plain and data.keys * data.value_bytes >= LEAST_WEIGHED_BYTES:
                name = f"bytes for each of {data.keys:,} keys of {data.value_bytes:,} B"
                table.add("memory", name, 0, [weights], less_is_better=True)
            for group, load in its_loads:
                rounds = [
                    [rate(it, load, options) for it in clusters] for _ in range(options.rounds)
                ]
                table.add(group, load.name, load.pipeline, rounds)


if __name__ == "__main__":
    main()
