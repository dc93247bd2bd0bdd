# Alerts on Rollcall itself, for the Prometheus that scrapes it as the job "rollcall".
groups:
  - name: rollcall
    rules:
      - alert: RollcallDown
        expr: up{job="rollcall"} == 0 or absent(up{job="rollcall"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Rollcall cannot be scraped.
          description: Prometheus keeps unsent samples for about two hours. Check the server, and the scrape's token.

      - alert: RollcallRestarting
        expr: changes(process_start_time_seconds{job="rollcall"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Rollcall has restarted {{ $value }} times in 30 minutes.
          description: Read the end of its log before each start.

      - alert: RollcallWritesFailing
        expr: sum without (protocol, code) (rate(rollcall_ingest_failed_requests_total{code=~"5.."}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Rollcall is turning writes away.
          description: The disk is full or failing, or the server is overloaded. Senders retry until their queues overflow.

      - alert: RollcallWritesRejected
        expr: sum without (protocol) (rate(rollcall_ingest_failed_requests_total{code=~"4.."}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Whole write requests are getting {{ $labels.code }}.
          description: A sender is set up wrongly, and most senders drop such a request.

      - alert: RollcallSamplesRefused
        expr: rate(rollcall_ingest_refused_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Samples sent by {{ $labels.protocol }} are being refused.
          description: The log gives the reasons.

      - alert: RollcallSeriesNearLimit
        expr: rollcall_tsdb_series_bytes / rollcall_tsdb_series_limit_bytes > 0.7
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Series take {{ $value | humanizePercentage }} of their share of the memory budget.
          description: New series will soon be refused. Fold or drop the label that makes them, or raise the budget.

      - alert: RollcallNewSeriesRefused
        expr: sum without (protocol) (increase(rollcall_ingest_over_budget_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: New series are being refused for lack of memory.
          description: The log names the label at fault. Fold or drop it, or raise the budget.

      - alert: RollcallDataDamaged
        expr: rollcall_tsdb_damaged_files > 0
        labels: {severity: critical}
        annotations:
          summary: Rollcall has found damaged files.
          description: The storage page says what was lost, if anything. Check the disk, and see "Damage" in docs/operations.md.

      - alert: RollcallJobFailing
        expr: increase(rollcall_tsdb_job_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Background work on the data folder has failed.
          description: It is tried again. The log gives the cause, which is most often a full disk.

      - alert: RollcallQueriesFailing
        expr: sum without (code) (rate(rollcall_http_request_duration_seconds_count{handler=~".*query.*", code=~"5.."}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Queries at {{ $labels.handler }} are failing.
          description: They time out, too many run at once, or the disk cannot be read.

      - alert: RollcallReloadFailed
        expr: rollcall_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rollcall could not reload its configuration.
          description: The old one is still in force, but the next start may fail. The log gives the cause.

  # These stay quiet where there is no cluster. Scrape every node.
  - name: rollcall-cluster
    rules:
      - alert: RollcallShardsMissing
        expr: sum by (job) (rollcall_cluster_shards_owned) < max by (job) (rollcall_cluster_shards)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Only {{ $value }} of the cluster's shards are open.
          description: Most writes and queries fail. The nodes' logs give the cause, which is most often NATS or the bucket.

      - alert: RollcallNodesDisagree
        expr: max by (job) (rollcall_cluster_configurations) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The nodes have {{ $value }} different configurations.
          description: What is stored depends on the node that takes a write. Give all nodes the same file, and reload them.
