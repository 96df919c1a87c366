# Only services with several replicas have a budget; the others restart elsewhere, and callers retry.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aislemap-extractor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: extractor}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aislemap-labeler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: labeler}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aislemap-collector
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: collector}
