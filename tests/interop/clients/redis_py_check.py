"""Stores and reads keys across a cluster with redis-py.

Usage: redis_py_check.py PORT KEY_COUNT. It leaves key:N set to value:N.
"""

import sys

from redis.cluster import RedisCluster


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, got {actual!r}")


def check(port: int, count: int, protocol: int) -> None:
    client = RedisCluster(host="127.0.0.1", port=port, protocol=protocol, socket_timeout=60)
    pairs = {f"key:{n}": f"value:{n}".encode() for n in range(count)}
    expect(len(client.get_primaries()), 3)
    client.flushall()

    for key, value in pairs.items():
        expect(client.set(key, value), True)
        expect(client.get(key), value)
    expect(client.mget_nonatomic(list(pairs)), list(pairs.values()))
    expect({key.decode() for key in client.scan_iter(count=10)}, set(pairs))

    pipeline = client.pipeline()
    for key in pairs:
        pipeline.get(key)
    expect(pipeline.execute(), list(pairs.values()))

    binary = bytes(range(256))
    expect(client.mset({"{tag}a": binary, "{tag}b": 41}), True)
    expect(client.incr("{tag}b"), 42)
    expect(client.mget("{tag}a", "{tag}b", "{tag}c"), [binary, b"42", None])
    expect(client.set("lease", "first", nx=True, px=600_000), True)
    expect(client.set("lease", "second", nx=True, px=600_000), None)
    expect(client.delete("{tag}a", "{tag}b", "lease"), 3)


if __name__ == "__main__":
    for resp_version in (2, 3):
        check(int(sys.argv[1]), int(sys.argv[2]), resp_version)
