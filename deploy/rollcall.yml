# Rollcall's configuration for Compose, systemd and Kubernetes alike.
# docs/configuration.md has every key.

# ./make-secrets makes these files.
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
