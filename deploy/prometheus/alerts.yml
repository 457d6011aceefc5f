# Example alerts. They expect one scrape job named mortise for a cluster, with every node as a target.
# To check them: promtool test rules alerts.test.yml
groups:
  - name: mortise
    rules:
      - alert: MortiseSlotsUnserved
        # A failover takes a second or two. One node that says so may only be cut off.
        expr: quantile by (job) (0.5, mortise_cluster_unserved_slots) > 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: Some slots have no living master. The logs of their replicas say why.

      - alert: MortiseRaftMajorityLost
        expr: max by (job) (2 * mortise_raft_voters_reached - mortise_raft_voters) <= 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: No node reaches most of the voters, so locks and failovers have stopped.

      - alert: MortiseDiskFull
        expr: mortise_log_refusing_writes == 1
        labels: { severity: critical }
        annotations:
          summary: The node refuses writes, as its log has no room.

      - alert: MortiseNodeDown
        expr: up{job="mortise"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The node does not answer scrapes.

      - alert: MortiseReplicaOutOfSync
        expr: mortise_shard_replicas_in_sync < mortise_shard_replicas and mortise_master == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A replica of this master could not take over from it.

      - alert: MortiseFailover
        expr: mortise_master == 1 and mortise_master offset 5m == 0
        labels: { severity: info }
        annotations:
          summary: The node has become a master. Its log says why.

      - alert: MortiseWritesRefusedForMemory
        expr: >-
          increase(mortise_error_replies_total{code="OOM"}[5m]) > 0
          or mortise_error_replies_total{code="OOM"} unless mortise_error_replies_total offset 5m
        labels: { severity: warning }
        annotations:
          summary: The node is at maxmemory and has nothing to evict.

      - alert: MortiseSnapshotsFailing
        expr: mortise_snapshot_failed == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Snapshots fail, so the log keeps growing.

      - alert: MortiseSlowDisk
        expr: rate(mortise_log_fsync_seconds_total[5m]) / rate(mortise_log_fsyncs_total[5m]) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An fsync takes over 100 ms on average.

      - alert: MortiseNearClientLimit
        expr: mortise_connected_clients / mortise_max_clients > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 90% of maxclients are connected.

      - alert: MortiseClockSkew
        expr: max by (job) (mortise_clock_skew_seconds) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Wall clocks differ by over a second. After a failover keys expire early or late.
