# Prometheus as an agent: it scrapes and sends, and keeps only what is not yet sent.
# Paths start at this file's folder.
#
#   prometheus --config.file=prometheus-agent.yml --agent
global:
  scrape_interval: 15s
  scrape_native_histograms: true
  external_labels: {cluster: main} # Tells these series from another agent's.

scrape_configs:
  - job_name: prometheus # Your own targets go here.
    static_configs: [{targets: ["127.0.0.1:9090"]}]

remote_write:
  - url: http://rollcall:9201/api/v1/write
    authorization: {credentials_file: secrets/write.token}
    send_native_histograms: true
    send_exemplars: true
    queue_config: {batch_send_deadline: 5s}
    metadata_config: {send_interval: 1m}
