# Reads log shards. The driver adds replicas for the length of a run.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-extractor
  labels: {aislemap/serves: grpc}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: extractor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: extractor}
    spec:
      serviceAccountName: aislemap-extractor
      containers:
        - name: aislemap
          image: aislemap-extractor
          envFrom:
            - configMapRef: {name: aislemap-settings}
            - secretRef: {name: aislemap-database}
            - secretRef: {name: aislemap-storage, optional: true}
          volumeMounts:
            - {name: key, mountPath: /etc/aislemap/key, readOnly: true}
          args: [serve, extractor]
          env:
            - name: AISLEMAP_SERVER_SHARDS  # at once; the default would be the node's cores
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
      volumes:
        - {name: tls, secret: {secretName: aislemap-tls-extractor, defaultMode: 0440}}
        - {name: key, secret: {secretName: aislemap-key, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: aislemap-extractor
spec:
  clusterIP: None  # so that clients see, and balance over, every pod
  selector: {app.kubernetes.io/name: extractor}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-extractor
automountServiceAccountToken: false
