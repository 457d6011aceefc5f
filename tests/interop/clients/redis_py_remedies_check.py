"""Runs the caching guide's examples against a database that counts its reads.

Usage: redis_py_remedies_check.py PORT
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from redis.cluster import RedisCluster
from redis_py_check import expect
from redis_py_remedies import cached, cached_if_known, seconds_to_wait, update, warm


def check(cluster: RedisCluster) -> None:
    cluster.flushall()
    database = {"a": 1, "b": 2, "c": 3}
    reads: list[str] = []

    def load(key: str) -> int | None:
        reads.append(key)
        return database.get(key)

    def load_and_be_overtaken(key: str) -> int | None:
        row = load(key)
        update(cluster, key, lambda: database.update({key: 20}))
        return row

    with ThreadPoolExecutor(8) as pool:
        expect(set(pool.map(lambda _: cached(cluster, "a", load), range(40))), {1})
    expect([cached(cluster, "none", load) for _ in range(3)], [None] * 3)
    expect(reads, ["a", "none"])

    expect(cached(cluster, "b", load_and_be_overtaken), 2)
    expect(cached(cluster, "b", load), 20)

    reads.clear()
    warm(cluster, database, load)
    expect([cached_if_known(cluster, key, load) for key in "abcz"], [1, 20, 3, None])
    expect(reads, ["c"])

    began = time.monotonic()
    waits = [seconds_to_wait(cluster, "ann") for _ in range(50)]
    seconds = time.monotonic() - began
    expect(waits[:10], [0] * 10)
    # One more is allowed every two seconds, which a slow run uses up.
    expect(waits.count(0) <= 10 + seconds / 2 and 2 - seconds <= max(waits) <= 2, True)


if __name__ == "__main__":
    for protocol in (2, 3):
        check(RedisCluster("127.0.0.1", int(sys.argv[1]), protocol=protocol, socket_timeout=60))
