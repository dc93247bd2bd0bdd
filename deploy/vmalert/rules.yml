# Your own rules, in Prometheus's format. These two are examples.
groups:
  - name: examples
    rules:
      - record: site:visitors:1h
        expr: unique_count(pageviews[1h], "userId", "site")
      - alert: TargetDown
        expr: up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} cannot be scraped."
