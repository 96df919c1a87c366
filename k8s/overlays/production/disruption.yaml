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
  name: aislemap-taxonomy
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: taxonomy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aislemap-crawler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: crawler}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aislemap-profile
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: profile}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aislemap-recommender
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: recommender}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: aislemap-console
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: console}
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
