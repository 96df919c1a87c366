# Everything on one node, with labels in the volume: no HBase, and any default storage class will do.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: aislemap
resources: [../../base]
components: [../../components/one-node]

images:
  - {name: aislemap, newName: aislemap, newTag: 0.1.0}
