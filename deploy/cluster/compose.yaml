# Three Rollcall nodes, three NATS servers and an S3 server. In this folder:
#
#   ../make-secrets cluster && docker compose up -d
#
# On one machine this shows how a cluster works, and is no safer than one server.
name: rollcall-cluster

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: rollcall
  AWS_SECRET_ACCESS_KEY: ${S3_KEY:?run ../make-secrets cluster first}

x-rollcall: &rollcall
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  mem_limit: 2g # The memory budget follows this.
  stop_grace_period: 1m
  depends_on: [nats-0, nats-1, nats-2, s3]
  networks: [default, storage]
  environment: *s3-keys
  volumes:
    - /data # Only a cache.
    - ./rollcall.yml:/etc/rollcall/rollcall.yml:ro
  secrets:
    - {source: read, target: /etc/rollcall/secrets/read.token}
    - {source: write, target: /etc/rollcall/secrets/write.token}
    - {source: admin, target: /etc/rollcall/secrets/admin.token}
    - {source: nats, target: /etc/rollcall/secrets/nats.token}

x-nats: &nats
  <<: *confined
  image: nats:2.15.3
  environment:
    # NATS parses these, so text needs quotes.
    NATS_TOKEN: '"${NATS_TOKEN:?run ../make-secrets cluster first}"'
    NATS_ROUTES: >-
      ["nats://nats:${NATS_TOKEN}@nats-0.nats:6222",
      "nats://nats:${NATS_TOKEN}@nats-1.nats:6222",
      "nats://nats:${NATS_TOKEN}@nats-2.nats:6222"]

services:
  rollcall-0: {<<: *rollcall, ports: ["127.0.0.1:9201:9201"]}
  rollcall-1: {<<: *rollcall, ports: ["127.0.0.1:9202:9201"]}
  rollcall-2: {<<: *rollcall, ports: ["127.0.0.1:9203:9201"]}

  # The aliases are the names that they have in Kubernetes.
  nats-0:
    <<: *nats
    command: [--config=/etc/nats/nats.conf, --store_dir=/store, --name=nats-0]
    networks: {storage: {aliases: [nats-0.nats]}}
    volumes: ["nats-0:/store", "./nats.conf:/etc/nats/nats.conf:ro"]
  nats-1:
    <<: *nats
    command: [--config=/etc/nats/nats.conf, --store_dir=/store, --name=nats-1]
    networks: {storage: {aliases: [nats-1.nats]}}
    volumes: ["nats-1:/store", "./nats.conf:/etc/nats/nats.conf:ro"]
  nats-2:
    <<: *nats
    command: [--config=/etc/nats/nats.conf, --store_dir=/store, --name=nats-2]
    networks: {storage: {aliases: [nats-2.nats]}}
    volumes: ["nats-2:/store", "./nats.conf:/etc/nats/nats.conf:ro"]

  s3:
    <<: *confined
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, /etc/s3/s3.sh]
    stop_grace_period: 1m
    networks: [storage]
    environment: *s3-keys
    volumes: ["s3:/store", "./s3.sh:/etc/s3/s3.sh:ro"]

networks:
  storage: {internal: true}

volumes:
  nats-0:
  nats-1:
  nats-2:
  s3:

secrets:
  read: {file: secrets/read.token}
  write: {file: secrets/write.token}
  admin: {file: secrets/admin.token}
  nats: {file: secrets/nats.token}
