import json
from collections.abc import Callable, Iterable

from redis.cluster import RedisCluster

Load = Callable[[str], object | None]


def cached(cluster: RedisCluster, key: str, load: Load) -> object | None:
    """Of all who miss at once, one calls `load`. Its None is cached too."""
    state, payload = cluster.execute_command("CACHE.GET", key, 5000, "WAIT", 2000)
    if state == b"busy":
        raise TimeoutError(f"{key} is still being loaded")
    if state != b"fill":
        return None if payload is None else json.loads(payload)
    row = load(key)
    what = (30_000, "ABSENT") if row is None else (600_000, "VALUE", json.dumps(row))
    cluster.execute_command("CACHE.FILL", key, payload, *what, "JITTER", 10, "STALE", 60_000)
    return row


def update(cluster: RedisCluster, key: str, write: Callable[[], None]) -> None:
    """The delete also voids the lease of anyone who read the database before the write."""
    write()
    cluster.delete(key)


def warm(cluster: RedisCluster, keys: Iterable[str], load: Load) -> None:
    """Safe beside live traffic: it loads only what is missing, and overwrites nothing newer."""
    for key in keys:
        cluster.execute_command("BF.ADD", "known-keys", key)
        cached(cluster, key, load)


def cached_if_known(cluster: RedisCluster, key: str, load: Load) -> object | None:
    """Keys that were never added reach neither the cache nor the database, bar 1 in 100."""
    is_known = cluster.execute_command("BF.EXISTS", "known-keys", key)
    return cached(cluster, key, load) if is_known else None


def seconds_to_wait(cluster: RedisCluster, user: str) -> int:
    """Allows each user 30 requests a minute, and 10 at once."""
    reply = cluster.execute_command("CL.THROTTLE", f"rate:{user}", 9, 30, 60)
    limited, _limit, _remaining, retry_after, _reset_after = reply
    return int(retry_after) if limited else 0
