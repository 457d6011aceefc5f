"""Drives redis-py and its Lock, as tests/interop/drivers.rs describes."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from threading import Thread

from redis import Redis
from redis.cluster import RedisCluster
from redis_py_check import expect

SCRIPT = "return redis.call('SET', KEYS[1], ARGV[1])"
PAUSE_SECONDS = 0.05


def say(line: str) -> None:
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


def attempt(step: Callable[[], bool]) -> bool:
    time.sleep(PAUSE_SECONDS)
    try:
        return step()
    except Exception as error:  # noqa: BLE001
        say(f"error {error!r}")
        return False


def task(name: str, step: Callable[[], bool]) -> None:
    def repeat() -> None:
        while True:
            if attempt(step):
                say(f"done {name}")

    say(f"task {name}")
    Thread(target=repeat, daemon=True).start()


def check_features(client: RedisCluster) -> None:
    keys = [f"key:{n}" for n in range(30)]
    pipeline = client.pipeline()
    for key in keys:
        pipeline.set(key, key).get(key)
    expect(pipeline.execute()[1::2], [key.encode() for key in keys])

    transaction = client.pipeline(transaction=True)
    transaction.incr("{t}a")
    transaction.incrby("{t}b", 2)
    expect(transaction.execute(), [1, 2])

    subscriber = client.pubsub()
    subscriber.subscribe("news")
    expect(subscriber.get_message(timeout=60)["type"], "subscribe")
    client.publish("news", "hello")
    expect(subscriber.get_message(timeout=60)["data"], b"hello")
    subscriber.close()


class Load:
    """Steps on the keys of one hash tag."""

    def __init__(self, client: Redis | RedisCluster, tag: str) -> None:
        self.client = client
        self.tag = tag
        self.numbers = count()
        self.script = client.register_script(SCRIPT)

    def write(self) -> bool:
        key = self.new_key()
        self.client.set(key, "value")
        say(f"wrote {key}")
        return True

    def run_script(self) -> bool:
        key = self.new_key()
        self.script(keys=[key], args=["value"])
        say(f"wrote {key}")
        return True

    def new_key(self) -> str:
        return f"{self.tag}{next(self.numbers)}"

    def hold(self, lock: str, owner: str, grant: object) -> None:
        """Writing to the lock's shard keeps the holder inside for the length of a failover."""
        say(f"enter {lock} {owner} {grant}")
        while not attempt(self.write):
            pass
        say(f"leave {lock} {owner}")

    def native_lock(self, owner: str) -> bool:
        name = f"{self.tag}native"
        execute: Callable[..., int | None] = self.client.execute_command
        token = execute("LOCK.ACQUIRE", name, owner, 60_000)
        if token is None:
            return False
        self.hold(name, owner, token)
        execute("LOCK.RELEASE", name, owner, token)
        return True

    def library_lock(self, owner: str) -> bool:
        name = f"{self.tag}library"
        with self.client.lock(name, timeout=30):
            self.hold(name, owner, "exclusive")
        return True


def drive(client: Redis | RedisCluster, tags: list[str], has_native_locks: bool) -> None:
    """Runs each tag's tasks until standard input ends."""
    for tag in tags:
        load = Load(client, tag)
        task(f"{tag}write", load.write)
        task(f"{tag}script", load.run_script)
        for owner in ("first", "second"):
            if has_native_locks:
                task(f"{tag}native", partial(load.native_lock, owner))
            task(f"{tag}library", partial(load.library_lock, owner))
    say("ready")
    sys.stdin.read()


def main() -> None:
    _, _, port, *tags = sys.argv
    client = RedisCluster(host="127.0.0.1", port=int(port))
    check_features(client)
    drive(client, tags, has_native_locks=True)


if __name__ == "__main__":
    main()
