# Keeps item labels.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-labeler
  labels: {aislemap/serves: grpc}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: labeler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: labeler}
    spec:
      serviceAccountName: aislemap-labeler
      containers:
        - name: aislemap
          image: aislemap-core
          envFrom:
            - configMapRef: {name: aislemap-settings}
            - secretRef: {name: aislemap-database}
            - secretRef: {name: aislemap-storage, optional: true}
          args: [serve, labeler]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
      volumes:
        - {name: tls, secret: {secretName: aislemap-tls-labeler, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: aislemap-labeler
spec:
  clusterIP: None  # so that clients see, and balance over, every pod
  selector: {app.kubernetes.io/name: labeler}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-labeler
automountServiceAccountToken: false
