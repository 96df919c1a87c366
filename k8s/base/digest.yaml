# Writes each listed subscriber's new matches to a file, as they hold IDs that must stay out of logs.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: aislemap-digest
spec:
  schedule: "0 6 * * *"
  suspend: true  # until the file that DIGEST_SUBSCRIBERS names is there
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels: {app.kubernetes.io/name: digest}
        spec:
          serviceAccountName: aislemap-digest
          containers:
            - name: aislemap
              image: aislemap-core
              envFrom:
                - configMapRef: {name: aislemap-settings}
                - secretRef: {name: aislemap-storage, optional: true}
              args: [match, digest, $(DIGEST_SUBSCRIBERS), --output, $(DIGEST_OUTPUT)]
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {cpu: "1", memory: 1Gi}
          volumes:
            - {name: tls, secret: {secretName: aislemap-tls-writer, defaultMode: 0440}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-digest
automountServiceAccountToken: false
