import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from redis.cluster import RedisCluster


@contextmanager
def locked(cluster: RedisCluster, name: str, lease_ms: int = 30_000) -> Iterator[int]:
    """Yields the fencing token. The owner is new, so the client's own retries are safe."""
    owner = uuid.uuid4().hex
    token = cluster.execute_command("LOCK.ACQUIRE", name, owner, lease_ms, "WAIT", 30_000)
    if token is None:
        raise TimeoutError(f"{name} is busy")
    try:
        yield token
    finally:
        cluster.execute_command("LOCK.RELEASE", name, owner, token)


def read(db: sqlite3.Connection, token: int) -> int:
    """Reading raises the fence too, so no earlier holder can write after this."""
    query = "UPDATE account SET fence = :token WHERE fence <= :token RETURNING balance"
    with db:
        rows = db.execute(query, {"token": token}).fetchall()
    if not rows:
        raise PermissionError("the lock has a newer holder")
    return int(rows[0][0])


def write(db: sqlite3.Connection, token: int, balance: int) -> None:
    with db:
        done = db.execute("UPDATE account SET balance = ? WHERE fence = ?", (balance, token))
    if not done.rowcount:
        raise PermissionError("the lock has a newer holder")


def deposit(cluster: RedisCluster, db: sqlite3.Connection, amount: int) -> None:
    with locked(cluster, "account") as token:
        write(db, token, read(db, token) + amount)
