apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  template:
    metadata:
      labels: {aislemap/serves: web}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      containers:
        - name: aislemap
          startupProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 15
            timeoutSeconds: 10
          lifecycle:
            preStop:
              sleep: {seconds: 3}
