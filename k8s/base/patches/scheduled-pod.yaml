# pod.yaml again, as a CronJob keeps its pod at another path. A test holds the two equal.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: each
spec:
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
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
