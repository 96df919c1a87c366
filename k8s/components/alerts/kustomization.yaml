# The alert rules as a ConfigMap, for Prometheus to mount and name under `rule_files`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  - name: aislemap-alerts
    files: [aislemap.rules.yml]
    options: {disableNameSuffixHash: true}
