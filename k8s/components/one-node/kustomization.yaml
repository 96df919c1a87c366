# For a trial: one replica of each service on one node, sharing a volume in place of PostgreSQL, S3 and HBase.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [volume.yaml, databases.yaml]

configMapGenerator:
  - name: aislemap-settings
    behavior: merge
    literals:
      - AISLEMAP_DATA_ROOT=/data/home
      - AISLEMAP_SERVER_ROOTS=/data/inbox
      - AISLEMAP_KUBERNETES_IDLE_REPLICAS=1
      - LOGS=/data/inbox/logs
      - LAYOUT=/data/inbox/layout.toml
      - CONSENT=/data/inbox/consent.txt
      - DIGEST_SUBSCRIBERS=/data/inbox/digest-subscribers.txt
      - DIGEST_OUTPUT=/data/outbox

patches:
  - target: {kind: Deployment}
    patch: |
      {apiVersion: apps/v1, kind: Deployment, metadata: {name: each}, spec: {replicas: 1, template: {spec:
        {volumes: [{name: data, emptyDir: null, persistentVolumeClaim: {claimName: aislemap-data}}]}}}}
  - target: {kind: CronJob}
    patch: |
      {apiVersion: batch/v1, kind: CronJob, metadata: {name: each}, spec: {jobTemplate: {spec: {template: {spec:
        {volumes: [{name: data, emptyDir: null, persistentVolumeClaim: {claimName: aislemap-data}}]}}}}}}
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: 50m, memory: 256Mi}}
      - op: add
        path: /spec/template/spec/affinity
        value:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - labelSelector: {matchLabels: {app.kubernetes.io/part-of: aislemap}}
                topologyKey: kubernetes.io/hostname

replacements:
  - source: {kind: Deployment, name: aislemap-extractor, fieldPath: spec.template.spec.affinity}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.jobTemplate.spec.template.spec.affinity]
        options: {create: true}
