# The analyst's console, behind mutual TLS. Reach it with kubectl port-forward.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-console
  labels: {aislemap/serves: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: console}
    spec:
      serviceAccountName: aislemap-console
      containers:
        - name: aislemap
          image: aislemap-core
          envFrom:
            - configMapRef: {name: aislemap-settings}
          args: [console, --host, 0.0.0.0, --port, "7080", --health-port, "8080"]
          ports:
            - {name: web, containerPort: 7080}
            - {name: metrics, containerPort: 8080}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 2Gi}
      volumes:
        - {name: tls, secret: {secretName: aislemap-tls-console, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: aislemap-console
spec:
  selector: {app.kubernetes.io/name: console}
  ports:
    - {name: web, port: 7080}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-console
automountServiceAccountToken: false
