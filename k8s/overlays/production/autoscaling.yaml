# The extractor has no autoscaler: the driver scales it, and the two would fight.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: aislemap-labeler
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: aislemap-labeler}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: aislemap-collector
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: aislemap-collector}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
