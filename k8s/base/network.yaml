# Nothing passes but what a later policy allows. Narrow the rules that name only ports to your own addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-deny-all
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Ingress, Egress]
---
# Every pod resolves names and calls the services.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-calls-out
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53}]
    - to: [{podSelector: {matchLabels: {aislemap/serves: grpc}}}]
      ports: [{port: 7070}]
---
# Label a namespace aislemap/access=api to let its pods call the services.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-calls-in
spec:
  podSelector:
    matchLabels: {aislemap/serves: grpc}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/part-of: aislemap}}
        - namespaceSelector: {matchLabels: {aislemap/access: api}}
      ports: [{port: 7070}]
---
# Label Prometheus's namespace aislemap/access=metrics.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-metrics-in
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {aislemap/access: metrics}}}]
      ports: [{port: metrics}]
---
# Label the namespace of your ingress controller aislemap/access=web.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-web-in
spec:
  podSelector:
    matchLabels: {aislemap/serves: web}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {aislemap/access: web}}}]
      ports: [{port: web}]
---
# The crawler fetches store pages, and the taxonomy downloads its model once.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-internet
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [crawler, taxonomy]}]
    matchLabels: {app.kubernetes.io/part-of: aislemap}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 80}, {port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aislemap-kubernetes-api
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: driver, app.kubernetes.io/part-of: aislemap}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}, {port: 6443}, {port: 8443}]
