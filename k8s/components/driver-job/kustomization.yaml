# One run, started by `kubectl apply -k`, with the daily run's pod. List it in an overlay on top of your own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [job.yaml]

replacements:
  - source: {kind: CronJob, name: aislemap-driver, fieldPath: spec.jobTemplate.spec}
    targets:
      - {select: {kind: Job, name: aislemap-run}, fieldPaths: [spec]}
