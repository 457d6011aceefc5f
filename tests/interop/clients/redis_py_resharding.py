"""Writes through redis-py until the key `stop` exists, and checks every reply against a model."""

import itertools
import random
import sys

from redis.cluster import RedisCluster


def main(port: int, tags: list[str]) -> None:
    client = RedisCluster(host="127.0.0.1", port=port)
    rng = random.Random(1)
    counts: dict[str, int] = {}
    for step in itertools.count():
        key = f"{rng.choice(tags)}count:{rng.randrange(20)}"
        if rng.randrange(5) == 0:
            assert client.delete(key) == (counts.pop(key, None) is not None), key
        else:
            counts[key] = counts.get(key, 0) + 1
            assert client.incr(key) == counts[key], key
        if step == 0:
            print("writing", flush=True)
        if step % 50 == 0 and client.exists("stop"):
            break
    for key, count in counts.items():
        assert client.get(key) == str(count).encode(), key
    print(f"{len(counts)} keys after {step} writes")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
