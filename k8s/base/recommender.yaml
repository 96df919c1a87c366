# Searches and ranks.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-recommender
  labels: {aislemap/serves: grpc}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: recommender}
  template:
    metadata:
      labels: {app.kubernetes.io/name: recommender}
    spec:
      serviceAccountName: aislemap-recommender
      containers:
        - name: aislemap
          image: aislemap-core
          envFrom:
            - configMapRef: {name: aislemap-settings}
            - secretRef: {name: aislemap-database}
            - secretRef: {name: aislemap-storage, optional: true}
          volumeMounts:
            - {name: key, mountPath: /etc/aislemap/key, readOnly: true}
          args: [serve, recommender]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
      volumes:
        - {name: tls, secret: {secretName: aislemap-tls-recommender, defaultMode: 0440}}
        - {name: key, secret: {secretName: aislemap-key, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: aislemap-recommender
spec:
  clusterIP: None  # so that clients see, and balance over, every pod
  selector: {app.kubernetes.io/name: recommender}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-recommender
automountServiceAccountToken: false
