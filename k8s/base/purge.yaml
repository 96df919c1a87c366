# Has the profile service remove erased subscribers' bytes, and what is past retention.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: aislemap-purge
spec:
  schedule: "0 4 * * *"
  jobTemplate:
    spec:
      backoffLimit: 4
      template:
        metadata:
          labels: {app.kubernetes.io/name: purge}
        spec:
          serviceAccountName: aislemap-purge
          containers:
            - name: aislemap
              image: aislemap-core
              envFrom:
                - configMapRef: {name: aislemap-settings}
              args: [privacy, purge]
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {cpu: "1", memory: 1Gi}
          volumes:
            - {name: tls, secret: {secretName: aislemap-tls-admin, defaultMode: 0440}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-purge
automountServiceAccountToken: false
