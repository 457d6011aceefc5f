"""Uses a cluster over mutual TLS. Arguments: a TLS port, and a directory of certificates."""

import os
import sys

from redis.cluster import RedisCluster

port, directory = sys.argv[1:]
cluster = RedisCluster(
    host="127.0.0.1",
    port=int(port),
    socket_timeout=60,
    ssl=True,
    ssl_check_hostname=True,
    ssl_ca_certs=f"{directory}/ca.crt",
    ssl_certfile=f"{directory}/client.crt",
    ssl_keyfile=f"{directory}/client.key",
)
value = os.urandom(3 << 20)
for key in ["k", "other"]:
    cluster.set(key, value)
    assert cluster.get(key) == value
