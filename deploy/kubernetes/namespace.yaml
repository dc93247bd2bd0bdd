apiVersion: v1
kind: Namespace
metadata:
  name: rollcall
  labels:
    pod-security.kubernetes.io/enforce: restricted
