# Rollcall with Prometheus, Telegraf and Grafana. In this folder:
#
#   ./make-secrets && docker compose up -d
#
# The ports are published on loopback only. docs/deploying.md says how to open them.
name: rollcall

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  rollcall:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile}
    read_only: true
    tmpfs: [/tmp]
    mem_limit: 2g # The memory budget follows this.
    stop_grace_period: 1m
    ports: ["127.0.0.1:9201:9201"]
    volumes:
      - rollcall:/data
      - ./rollcall.yml:/etc/rollcall/rollcall.yml:ro
    secrets:
      - {source: read, target: /etc/rollcall/secrets/read.token}
      - {source: write, target: /etc/rollcall/secrets/write.token}
      - {source: admin, target: /etc/rollcall/secrets/admin.token}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=2d
      - --enable-feature=exemplar-storage
      # It asks for no password, so other containers may not reach it.
      - --web.listen-address=127.0.0.1:9090
    depends_on: [rollcall]
    volumes:
      - prometheus:/prometheus
      - ./senders/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    secrets:
      - {source: read, target: /etc/prometheus/secrets/read.token}
      - {source: write, target: /etc/prometheus/secrets/write.token}

  telegraf:
    <<: *confined
    image: telegraf:1.37
    user: telegraf
    hostname: telegraf
    depends_on: [rollcall]
    environment:
      ROLLCALL_TOKEN: ${ROLLCALL_WRITE_TOKEN:?run ./make-secrets first}
    volumes:
      - ./senders/telegraf-remote-write.conf:/etc/telegraf/telegraf.conf:ro

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    depends_on: [rollcall]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana
      ROLLCALL_URL: http://rollcall:9201
      ROLLCALL_TOKEN: ${ROLLCALL_READ_TOKEN:?run ./make-secrets first}
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    secrets: [grafana]

volumes:
  rollcall:
  prometheus:
  grafana:

secrets:
  read: {file: secrets/read.token}
  write: {file: secrets/write.token}
  admin: {file: secrets/admin.token}
  grafana: {file: secrets/grafana.password}
