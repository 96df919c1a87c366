# Takes live behaviour from your site's proxy, which presents a writer's certificate.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aislemap-collector
  labels: {aislemap/serves: web}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: collector}
    spec:
      serviceAccountName: aislemap-collector
      containers:
        - name: aislemap
          image: aislemap-core
          envFrom:
            - configMapRef: {name: aislemap-settings}
          args: [collect, --host, 0.0.0.0, --port, "7081", --health-port, "8080"]
          ports:
            - {name: web, containerPort: 7081}
            - {name: metrics, containerPort: 8080}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
      volumes:
        - {name: tls, secret: {secretName: aislemap-tls-collector, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: aislemap-collector
spec:
  selector: {app.kubernetes.io/name: collector}
  ports:
    - {name: web, port: 7081}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-collector
automountServiceAccountToken: false
