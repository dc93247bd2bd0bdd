# Prometheus, sending by remote write 2.0. Paths start at this file's folder.
#
#   prometheus --config.file=prometheus-write2.yml --enable-feature=exemplar-storage,metadata-wal-records
global:
  scrape_interval: 15s
  scrape_native_histograms: true
  # One series for a classic histogram, which only 2.0 can send. Remove this if your queries name _bucket series.
  convert_classic_histograms_to_nhcb: true

scrape_configs:
  - job_name: prometheus # Your own targets go here.
    static_configs: [{targets: ["127.0.0.1:9090"]}]

remote_write:
  - url: http://rollcall:9201/api/v1/write
    authorization: {credentials_file: secrets/write.token}
    protobuf_message: io.prometheus.write.v2.Request
    send_native_histograms: true
    send_exemplars: true
    queue_config: {batch_send_deadline: 5s}
