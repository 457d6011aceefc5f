#!/usr/bin/env python3
"""The longest that one client waits, in milliseconds, while another gives the server heavy work.

scripts/bench-pauses.py target/release/mortise
"""

import re
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bench_contest import Cluster, Setup, Table, contest, parser_for
from bench_support import Client

KEYS = 10_000_000
HUGE_BYTES = 500 << 20


def add_keys(server: Cluster) -> None:
    server.run("SET {t}{key} v", keys=KEYS, choice="each-once", connections=1, pipeline=64)


def flush(server: Cluster) -> None:
    server.clients[0].expect("FLUSHALL ASYNC", "+OK")
    server.wait_for(server.clients[0], "INFO memory", "lazyfree_pending_objects:0")


def set_huge(server: Cluster) -> None:
    server.run("SET huge {value}", value_bytes=HUGE_BYTES, choice="each-once", connections=1)


def get_huge(server: Cluster) -> None:
    server.run("GET huge", choice="each-once", connections=1)


Work = Callable[[Cluster], None]

# Each load, after the work that it needs done first.
LOADS: dict[str, tuple[Work | None, Work]] = {
    "10M keys are added to one slot": (None, add_keys),
    "FLUSHALL ASYNC drops them": (add_keys, flush),
    "a value of 500 MB is set": (None, set_huge),
    "it is read": (set_huge, get_huge),
}


def longest_wait_ms(server: Cluster, work: Work) -> float:
    bystander, longest = Client(server.port), 0.0
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work, server)
        while not (longest and working.done()):
            began = time.perf_counter()
            bystander.expect("EXISTS other", ":0")
            longest = max(longest, time.perf_counter() - began)
            time.sleep(0.0005)
        working.result()
    return longest * 1000


def main() -> None:
    options = parser_for(__doc__).parse_args()
    chosen = {name: load for name, load in LOADS.items() if re.search(options.only, name)}
    if not chosen:
        raise SystemExit("no load has such a name")
    measured = {work for _, work in chosen.values()}
    table, rounds = Table(options.csv), defaultdict(list)
    for _ in range(options.rounds):
        with contest(options, Setup()) as servers:
            for name, (needed, work) in chosen.items():
                if needed and needed not in measured:
                    for server in servers:
                        needed(server)
                rounds[name].append([longest_wait_ms(it, work) for it in servers])
    for name, waits in rounds.items():
        table.add("while", name, 0, waits, less_is_better=True)


if __name__ == "__main__":
    main()
