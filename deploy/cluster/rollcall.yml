# Every node's configuration, for Compose and Kubernetes alike.
# docs/configuration.md has every key.

cluster:
  nats: nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
  nats_token_file: secrets/nats.token
  # Each node checks there that NATS syncs each write.
  nats_monitors: ["http://nats-0.nats:8222", "http://nats-1.nats:8222", "http://nats-2.nats:8222"]
  bucket: s3://rollcall/cluster
  s3_endpoint: http://s3:8333
  cache: 10GiB

# "../make-secrets cluster" makes these files.
tokens:
  - {file: secrets/read.token, scopes: [read]}
  - {file: secrets/write.token, scopes: [write]}
  - {file: secrets/admin.token, scopes: [admin]}

# Stores an HA pair of Prometheus servers once. Senders without the label are not affected.
replicas:
  label: prometheus_replica

# Nothing expires until you say so:
# retention:
#   raw: 30d
#   rollups: 5y
