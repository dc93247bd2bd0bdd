apiVersion: v1
kind: Namespace
metadata:
  name: rollcall-cluster
  labels:
    pod-security.kubernetes.io/enforce: restricted
