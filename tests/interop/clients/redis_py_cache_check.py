"""Checks redis-py's client-side cache and its subscribers against a cluster.

Usage: redis_py_cache_check.py PORT
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from redis.cache import CacheConfig
from redis.cluster import RedisCluster
from redis_py_check import expect

PATIENCE_SECONDS = 60
KEYS = [f"key:{n}" for n in range(20)]


def connect(port: int, **options: Any) -> RedisCluster:
    return RedisCluster(host="127.0.0.1", port=port, socket_timeout=PATIENCE_SECONDS, **options)


def wait_for(probe: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        expect(time.monotonic() < deadline, True)
        time.sleep(0.01)
    return found


def check_cache(port: int) -> None:
    writer, reader = connect(port), connect(port, protocol=3, cache_config=CacheConfig())

    def reads_served() -> int:
        sections = writer.info("stats", target_nodes=RedisCluster.PRIMARIES).values()
        return sum(stats["keyspace_hits"] for stats in sections)

    def all_read(value: bytes | None) -> bool:
        return all(reader.get(key) == value for key in KEYS)

    for value in (b"old", b"new"):
        writer.mset_nonatomic(dict.fromkeys(KEYS, value))
        wait_for(partial(all_read, value))
        served = reads_served()
        expect(all_read(value), True)
        expect(reads_served(), served)
    writer.flushall()
    wait_for(lambda: all_read(None))


def check_subscribers(port: int, protocol: int) -> None:
    client = connect(port, protocol=protocol)
    listener = client.pubsub(node=client.get_primaries()[0])
    listener.subscribe("news")
    expect(wait_for(listener.get_message)["type"], "subscribe")
    for node in client.get_primaries():
        client.publish("news", node.name, target_nodes=node)
        expect(wait_for(listener.get_message)["data"], node.name.encode())

    sharded = client.pubsub()
    # A node may still count the subscribers of the run before.
    for channel in (f"{key}:{protocol}" for key in KEYS):
        sharded.ssubscribe(channel)
        expect(wait_for(sharded.get_sharded_message)["type"], "ssubscribe")
        expect(client.spublish(channel, "hello"), 1)
        expect(wait_for(sharded.get_sharded_message)["channel"], channel.encode())
    listener.close()
    sharded.close()


if __name__ == "__main__":
    check_cache(int(sys.argv[1]))
    for resp_version in (2, 3):
        check_subscribers(int(sys.argv[1]), resp_version)
