# What vmagent.sh scrapes.
global:
  scrape_interval: 15s

scrape_configs:
  - job_name: node # Your own targets go here.
    static_configs: [{targets: ["node:9100"]}]
