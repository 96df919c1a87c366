# Add `to:` with your own addresses to each rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-hbase
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [extractor, labeler, profile]}]
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 9090}]
---
# S3, and HDFS's name node and data nodes, for the pods that read logs or the event log.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-storage
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [collector, purge, digest]}]
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}, {port: 9864}, {port: 9870}]
