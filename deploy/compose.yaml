# Three masters with a replica each. docs/deployment.md has the commands.
name: mortise

x-node: &node
  image: mortise
  restart: unless-stopped
  # A stopping master hands over to its replica, and then saves.
  stop_grace_period: 5m
  secrets: [password, cluster-secret]
  environment:
    MORTISE_REQUIREPASS_FILE: /run/secrets/password
    MORTISE_CLUSTER_SECRET_FILE: /run/secrets/cluster-secret
    # For `docker compose exec node1 mortise cluster ...`.
    MORTISE_PASSWORD_FILE: /run/secrets/password
  # Containers get new addresses when they are made again, so each announces its service's name.
  entrypoint:
    - mortise
    - serve
    - --bootstrap=no
    - --bind=*
    - --dir=/data
    - --cluster-preferred-endpoint-type=hostname

services:
  node1:
    <<: *node
    command: [--cluster-announce-hostname=node1]
    volumes: ["node1:/data"]
  node2:
    <<: *node
    command: [--cluster-announce-hostname=node2]
    volumes: ["node2:/data"]
  node3:
    <<: *node
    command: [--cluster-announce-hostname=node3]
    volumes: ["node3:/data"]
  node4:
    <<: *node
    command: [--cluster-announce-hostname=node4]
    volumes: ["node4:/data"]
  node5:
    <<: *node
    command: [--cluster-announce-hostname=node5]
    volumes: ["node5:/data"]
  node6:
    <<: *node
    command: [--cluster-announce-hostname=node6]
    volumes: ["node6:/data"]

volumes:
  node1:
  node2:
  node3:
  node4:
  node5:
  node6:

secrets:
  password:
    environment: MORTISE_PASSWORD
  cluster-secret:
    environment: MORTISE_CLUSTER_SECRET
