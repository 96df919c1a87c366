apiVersion: v1
kind: Namespace
metadata:
  name: aislemap
  labels:
    pod-security.kubernetes.io/enforce: restricted
