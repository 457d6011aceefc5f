"""Runs the lock guide's example under contention, and with a holder that outstays its lease.

Usage: redis_py_lock_check.py PORT
"""

import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from redis.cluster import RedisCluster
from redis_py_check import expect
from redis_py_lock import deposit, locked, read, write

DEPOSITS = 40


def check(cluster: RedisCluster, path: str) -> None:
    def deposit_one(_: int) -> None:
        with closing(sqlite3.connect(path)) as own:
            deposit(cluster, own, 1)

    with closing(sqlite3.connect(path)) as db:
        db.executescript("CREATE TABLE account AS SELECT 0 AS balance, 0 AS fence")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(deposit_one, range(DEPOSITS)))

        with locked(cluster, "account", lease_ms=100) as stale:
            balance = read(db, stale)
            expect(balance, DEPOSITS)
            # This waits until the lease above has lapsed.
            deposit(cluster, db, 100)
            try:
                write(db, stale, balance + 1)
            except PermissionError:
                pass
            else:
                raise AssertionError("a stale holder wrote")
        expect(db.execute("SELECT balance FROM account").fetchall(), [(DEPOSITS + 100,)])


if __name__ == "__main__":
    for protocol in (2, 3):
        client = RedisCluster("127.0.0.1", int(sys.argv[1]), protocol=protocol, socket_timeout=60)
        with tempfile.TemporaryDirectory() as directory:
            check(client, f"{directory}/bank.db")
