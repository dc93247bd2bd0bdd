# Either of an HA pair. Rollcall stores one copy, given "replicas" in its configuration.
# Paths start at this file's folder. Set REPLICA to a on one machine, and to b on the other:
#
#   REPLICA=a prometheus --config.file=prometheus-ha.yml
global:
  scrape_interval: 15s
  scrape_native_histograms: true
  external_labels:
    cluster: main
    prometheus_replica: ${REPLICA}

scrape_configs:
  - job_name: node # Your own targets go here, at the same addresses for both.
    static_configs: [{targets: ["node:9100"]}]

remote_write:
  - url: http://rollcall:9201/api/v1/write
    authorization: {credentials_file: secrets/write.token}
    send_native_histograms: true
    queue_config: {batch_send_deadline: 5s}
