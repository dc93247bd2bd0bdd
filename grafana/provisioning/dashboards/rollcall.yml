apiVersion: 1
providers:
  - name: Rollcall
    folder: Rollcall
    type: file
    options:
      path: /etc/grafana/dashboards
