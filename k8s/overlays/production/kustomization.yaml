# PostgreSQL, S3 and HBase, with autoscaling and disruption budgets. No pod keeps state on a disk.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: aislemap
resources:
  - ../../base
  - autoscaling.yaml
  - disruption.yaml
  - network.yaml

images:
  - {name: aislemap-core, newTag: 0.2.0}
  - {name: aislemap-crawler, newTag: 0.2.0}
  - {name: aislemap-driver, newTag: 0.2.0}
  - {name: aislemap-extractor, newTag: 0.2.0}
  - {name: aislemap-taxonomy, newTag: 0.2.0}

configMapGenerator:
  - name: aislemap-settings
    behavior: merge
    literals:
      - AISLEMAP_HBASE_HOST=hbase-thrift.hbase
      - AISLEMAP_HBASE_PORT=9090

patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {matchLabels: {app.kubernetes.io/part-of: aislemap}}
            matchLabelKeys: [pod-template-hash]
