apiVersion: batch/v1
kind: Job
metadata:
  name: aislemap-run
spec: {}  # the CronJob's: see kustomization.yaml
