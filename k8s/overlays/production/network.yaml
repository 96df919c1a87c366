# Add `to:` with your own addresses to each rule that names only ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-postgresql
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [driver, extractor, labeler, taxonomy, crawler, profile, recommender]}
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-hbase
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [driver, extractor, labeler, profile]}
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 9090}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-storage
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [driver, extractor, labeler, taxonomy, profile, recommender, digest]}
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}, {port: 8333}, {port: 9000}]  # S3 and the cloud's token service; SeaweedFS; MinIO
    - ports: [{port: 9870}, {port: 9864}, {port: 9871}, {port: 9865}, {port: 14000}]  # WebHDFS: plain, TLS, HttpFS
    - ports: [{port: 88}, {port: 88, protocol: UDP}]  # Kerberos
    - to:  # a pod's cloud role
        - ipBlock: {cidr: 169.254.170.23/32}  # EKS Pod Identity
        - ipBlock: {cidr: 169.254.169.254/32}  # instance metadata, and GKE with Dataplane V2
        - ipBlock: {cidr: 169.254.169.252/32}  # GKE's metadata server
      ports: [{port: 80}, {port: 988}]
