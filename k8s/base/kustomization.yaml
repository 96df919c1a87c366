apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: aislemap
labels:
  - pairs: {app.kubernetes.io/part-of: aislemap}
    includeTemplates: true

resources:
  - namespace.yaml
  - network.yaml
  - extractor.yaml
  - labeler.yaml
  - taxonomy.yaml
  - crawler.yaml
  - profile.yaml
  - recommender.yaml
  - console.yaml
  - collector.yaml
  - driver.yaml
  - purge.yaml
  - digest.yaml

configMapGenerator:
  - name: aislemap-settings
    envs: [settings.env]

# What all pods share is written once.
patches:
  - {path: patches/pod.yaml, target: {kind: Deployment}}
  - {path: patches/scheduled-pod.yaml, target: {kind: CronJob}}
  - {path: patches/grpc-server.yaml, target: {kind: Deployment, labelSelector: aislemap/serves=grpc}}
  - {path: patches/web-server.yaml, target: {kind: Deployment, labelSelector: aislemap/serves=web}}
