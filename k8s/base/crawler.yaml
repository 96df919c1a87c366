# Fetches store pages. One replica, so that its delays between requests hold.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-crawler
  labels: {aislemap/serves: grpc}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: crawler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: crawler}
    spec:
      serviceAccountName: aislemap-crawler
      containers:
        - name: aislemap
          args: [serve, crawler]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "1", memory: 2Gi}
      volumes:
        - {name: tls, secret: {secretName: aislemap-tls-crawler, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: aislemap-crawler
spec:
  clusterIP: None  # so that clients see, and balance over, every pod
  selector: {app.kubernetes.io/name: crawler}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-crawler
automountServiceAccountToken: false
