# A node that is well for ten minutes, and then has everything wrong with it.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="mortise"}', values: 1+0x10 0+0x20 }
      - { series: mortise_cluster_unserved_slots, values: 0+0x10 5461+0x20 }
      - { series: mortise_raft_voters, values: 3+0x30 }
      - { series: mortise_raft_voters_reached, values: 2+0x10 1+0x20 }
      - { series: mortise_log_refusing_writes, values: 0+0x10 1+0x20 }
      - { series: mortise_master, values: 0+0x17 1+0x12 }
      - { series: mortise_shard_replicas, values: 1+0x30 }
      - { series: mortise_shard_replicas_in_sync, values: 0+0x30 }
      - { series: 'mortise_error_replies_total{code="OOM"}', values: _x20 7+0x10 }
      - { series: mortise_snapshot_failed, values: 0+0x10 1+0x20 }
      - { series: mortise_log_fsyncs_total, values: 0+60x30 }
      - { series: mortise_log_fsync_seconds_total, values: 0+1x10 70+60x20 }
      - { series: mortise_max_clients, values: 100+0x30 }
      - { series: mortise_connected_clients, values: 90+0x10 91+0x20 }
      - { series: mortise_clock_skew_seconds, values: 1+0x10 2+0x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - { value: 1, labels: '{alertname="MortiseSlotsUnserved"}' }
          - { value: 1, labels: '{alertname="MortiseRaftMajorityLost"}' }
          - { value: 1, labels: '{alertname="MortiseDiskFull"}' }
          - { value: 1, labels: '{alertname="MortiseNodeDown"}' }
          - { value: 1, labels: '{alertname="MortiseFailover"}' }
          - { value: 1, labels: '{alertname="MortiseWritesRefusedForMemory"}' }
          - { value: 1, labels: '{alertname="MortiseSnapshotsFailing"}' }
          - { value: 1, labels: '{alertname="MortiseSlowDisk"}' }
          - { value: 1, labels: '{alertname="MortiseNearClientLimit"}' }
          - { value: 1, labels: '{alertname="MortiseClockSkew"}' }
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname=~".*(Sync|Failover|Memory)"})
        eval_time: 28m
        exp_samples:
          - { value: 1, labels: '{alertname="MortiseReplicaOutOfSync"}' }
