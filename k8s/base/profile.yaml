# Keeps subscribers' interests.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-profile
  labels: {aislemap/serves: grpc}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: profile}
  template:
    metadata:
      labels: {app.kubernetes.io/name: profile}
    spec:
      serviceAccountName: aislemap-profile
      containers:
        - name: aislemap
          image: aislemap-core
          envFrom:
            - configMapRef: {name: aislemap-settings}
            - secretRef: {name: aislemap-database}
            - secretRef: {name: aislemap-storage, optional: true}
          volumeMounts:
            - {name: key, mountPath: /etc/aislemap/key, readOnly: true}
          args: [serve, profile]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
      volumes:
        - {name: tls, secret: {secretName: aislemap-tls-profile, defaultMode: 0440}}
        - {name: key, secret: {secretName: aislemap-key, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: aislemap-profile
spec:
  clusterIP: None  # so that clients see, and balance over, every pod
  selector: {app.kubernetes.io/name: profile}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-profile
automountServiceAccountToken: false
