# Grafana fills in ROLLCALL_URL and ROLLCALL_TOKEN from its own environment.
apiVersion: 1
datasources:
  - name: Rollcall
    uid: rollcall
    type: prometheus
    access: proxy
    url: $ROLLCALL_URL
    jsonData:
      httpMethod: POST
      # The scrape interval. $__rate_interval is at least four times this.
      timeInterval: 15s
      # Rollcall has no alerting rules to list or edit.
      manageAlerts: false
      # prometheusType and prometheusVersion stay unset, so that Grafana looks labels up in the index.
      httpHeaderName1: Authorization
    secureJsonData:
      httpHeaderValue1: Bearer $ROLLCALL_TOKEN
