"""Drives redis-py through its Sentinel class, as tests/interop/drivers.rs describes."""

import sys

from redis.sentinel import Sentinel
from redis_py_check import expect
from redis_py_driver import drive


def main() -> None:
    _, _, port, *tags = sys.argv
    sentinel = Sentinel([("127.0.0.1", int(port))], min_other_sentinels=2)
    client = sentinel.master_for("mymaster")
    client.mset({"a": 1, "b": 2})
    expect(client.pipeline().rename("a", "c").mget("c", "b").execute(), [True, [b"1", b"2"]])
    expect(client.wait(2, 0), 2)
    expect(len(sentinel.discover_slaves("mymaster")), 2)
    expect(sentinel.slave_for("mymaster").mget("c", "b"), [b"1", b"2"])
    drive(client, tags, has_native_locks=False)


if __name__ == "__main__":
    main()
