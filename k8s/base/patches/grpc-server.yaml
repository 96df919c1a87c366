apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  template:
    metadata:
      labels: {aislemap/serves: grpc}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9070"}
    spec:
      terminationGracePeriodSeconds: 40  # the pause below, and the server's drain of 25 s
      containers:
        - name: aislemap
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: health, containerPort: 8070}
            - {name: metrics, containerPort: 9070}
          startupProbe:
            grpc: {port: 8070}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 8070}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            grpc: {port: 8070, service: liveness}
            periodSeconds: 15
            timeoutSeconds: 10
          lifecycle:
            preStop:
              sleep: {seconds: 3}  # DNS drops the pod before it stops taking calls
