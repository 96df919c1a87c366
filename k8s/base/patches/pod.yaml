apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
  template:
    spec:
      enableServiceLinks: false  # they would be variables named like settings, such as AISLEMAP_CRAWLER_PORT
      shareProcessNamespace: true  # as process 1, a job would ignore SIGTERM and nothing would reap children
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: aislemap
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/aislemap/tls, readOnly: true}
      volumes:
        - {name: data, emptyDir: {sizeLimit: 20Gi}}  # caches only
        - {name: tmp, emptyDir: {sizeLimit: 4Gi}}
