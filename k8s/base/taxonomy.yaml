# Keeps the standard tree, and categorises sites.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-taxonomy
  labels: {aislemap/serves: grpc}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: taxonomy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: taxonomy}
    spec:
      serviceAccountName: aislemap-taxonomy
      containers:
        - name: aislemap
          image: aislemap-taxonomy
          envFrom:
            - configMapRef: {name: aislemap-settings}
            - secretRef: {name: aislemap-database}
            - secretRef: {name: aislemap-storage, optional: true}
          args: [serve, taxonomy]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
      volumes:
        - {name: tls, secret: {secretName: aislemap-tls-taxonomy, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: aislemap-taxonomy
spec:
  clusterIP: None  # so that clients see, and balance over, every pod
  selector: {app.kubernetes.io/name: taxonomy}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-taxonomy
automountServiceAccountToken: false
