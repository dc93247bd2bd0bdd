# Prometheus, sending by remote write 1.0, and watching Rollcall. Paths start at this file's folder.
#
#   prometheus --config.file=prometheus.yml --enable-feature=exemplar-storage
global:
  scrape_interval: 15s
  evaluation_interval: 15s
  scrape_native_histograms: true

scrape_configs:
  - job_name: prometheus # Your own targets go here.
    static_configs: [{targets: ["127.0.0.1:9090"]}]
  - job_name: rollcall
    authorization: {credentials_file: secrets/read.token}
    static_configs: [{targets: ["rollcall:9201"]}]

# Evaluated here, so that they still fire when Rollcall is down. Add your Alertmanager under "alerting".
rule_files: [alerts.yml]

remote_write:
  - url: http://rollcall:9201/api/v1/write
    authorization: {credentials_file: secrets/write.token}
    send_native_histograms: true
    send_exemplars: true
    queue_config: {batch_send_deadline: 5s}
    metadata_config: {send_interval: 1m}
