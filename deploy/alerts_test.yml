# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy server raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="rollcall"}', values: 1x60}
      - {series: 'process_start_time_seconds{job="rollcall"}', values: 100x30 2000x29}
      - {series: 'rollcall_ingest_refused_total{protocol="events"}', values: 0x20 7x39}
      - {series: 'rollcall_ingest_failed_requests_total{code="503"}', values: 0x20 3x39}
      - {series: rollcall_tsdb_series_bytes, values: 50x60}
      - {series: rollcall_tsdb_series_limit_bytes, values: 100x60}
      - {series: rollcall_config_last_reload_successful, values: 1x60}
      # A node dies and another takes over, and a new configuration is rolled out.
      - {series: 'rollcall_cluster_shards{instance="a"}', values: 12x60}
      - {series: 'rollcall_cluster_shards_owned{instance="a"}', values: 6x20 12x39}
      - {series: 'rollcall_cluster_shards_owned{instance="b"}', values: 6x19 stale}
      - {series: 'rollcall_cluster_configurations{instance="a"}', values: 1x30 2x5 1x23}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: a server that nothing scrapes is down
    interval: 1m
    input_series:
      - {series: 'up{job="node"}', values: 1x10}
    alert_rule_test:
      - {alertname: RollcallDown, eval_time: 1m, exp_alerts: []}
      - alertname: RollcallDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: rollcall, severity: critical}
            exp_annotations:
              summary: Rollcall cannot be scraped.
              description: Prometheus keeps unsent samples for about two hours. Check the server, and the scrape's token.

  - name: a full disk and a flood of series
    interval: 1m
    input_series:
      - {series: 'up{job="rollcall"}', values: 1x60}
      - {series: 'rollcall_ingest_failed_requests_total{protocol="remote_write", code="503"}', values: 0+60x60}
      - {series: 'rollcall_ingest_over_budget_total{protocol="remote_write"}', values: 0x30 1x29}
      - {series: rollcall_tsdb_job_failures_total, values: 0x30 1x29}
      - {series: rollcall_tsdb_series_bytes, values: 95x60}
      - {series: rollcall_tsdb_series_limit_bytes, values: 100x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="RollcallWritesFailing"}', value: 1}
          - {labels: '{alertname="RollcallNewSeriesRefused"}', value: 1}
          - {labels: '{alertname="RollcallSeriesNearLimit"}', value: 1}
          - {labels: '{alertname="RollcallJobFailing"}', value: 1}

  - name: a cluster that cannot open a shard, and whose nodes differ
    interval: 1m
    input_series:
      - {series: 'up{job="rollcall"}', values: 1x20}
      - {series: 'rollcall_cluster_shards{instance="a"}', values: 12x20}
      - {series: 'rollcall_cluster_shards{instance="b"}', values: 12x20}
      - {series: 'rollcall_cluster_shards_owned{instance="a"}', values: 6x20}
      - {series: 'rollcall_cluster_shards_owned{instance="b"}', values: 5x20}
      - {series: 'rollcall_cluster_configurations{instance="a"}', values: 2x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="RollcallShardsMissing"}', value: 1}
          - {labels: '{alertname="RollcallNodesDisagree"}', value: 1}
