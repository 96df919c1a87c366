# Labels in HBase, a volume shared across nodes, autoscaling and disruption budgets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: aislemap
resources:
  - ../../base
  - autoscaling.yaml
  - disruption.yaml
  - network.yaml

images:
  - {name: aislemap, newName: aislemap, newTag: 0.1.0}

configMapGenerator:
  - name: aislemap-settings
    behavior: merge
    literals:
      - AISLEMAP_HBASE_HOST=hbase-thrift.hbase
      - AISLEMAP_HBASE_PORT=9090
