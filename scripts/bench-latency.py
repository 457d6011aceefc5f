#!/usr/bin/env python3
"""Microseconds until a reply at a fixed rate of GETs and SETs, on Mortise, Redis and Valkey.

scripts/bench-latency.py target/release/mortise --seconds 3

Each command is timed from when it was due, so a stall counts against all that fall in it.
"""

import re

from bench_contest import Table, contest, parser_for
from bench_loads import BOTH, FSYNCED, NO_LOG, REPLICATED, SET

KEYS = 1_000_000
# Each setup's rates, which all three servers can sustain.
SETUPS = {
    "no log": (NO_LOG, [10_000, 80_000]),
    "fsynced": (FSYNCED, [10_000]),
    "replicated": (REPLICATED, [10_000]),
}


def main() -> None:
    options = parser_for(__doc__).parse_args()
    table = Table(options.csv)
    for name, (setup, rates) in SETUPS.items():
        if not re.search(options.only, name):
            continue
        with contest(options, setup) as clusters:
            for cluster in clusters:
                cluster.run(SET, keys=KEYS, choice="each-once", pipeline=64)
            for rate in rates:
                shape = {"keys": KEYS, "rate": rate, "seconds": options.seconds}
                rounds = [[it.run(BOTH, **shape) for it in clusters] for _ in range(options.rounds)]
                for share in ("p50", "p99", "p99.9"):
                    delays = [[report[share] for report in reports] for reports in rounds]
                    table.add(f"{name}, {rate:,} a second", share, 0, delays, less_is_better=True)


if __name__ == "__main__":
    main()
