# Fetches store pages. It faces the internet, so it has a database of its own and no other secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-crawler
  labels: {aislemap/serves: grpc}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: crawler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: crawler}
    spec:
      serviceAccountName: aislemap-crawler
      containers:
        - name: aislemap
          image: aislemap-crawler
          envFrom:
            - configMapRef: {name: aislemap-settings}
            - secretRef: {name: aislemap-crawler-database}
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
