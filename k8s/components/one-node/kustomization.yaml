# Keeps all pods on one node, with small requests, so that an ordinary ReadWriteOnce volume will do.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: PersistentVolumeClaim}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteOnce]}
      - {op: replace, path: /spec/resources/requests/storage, value: 10Gi}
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
