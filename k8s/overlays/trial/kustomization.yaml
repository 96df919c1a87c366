# Everything on one node, with labels in the volume: no HBase, and any default storage class will do.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: aislemap
resources: [../../base]
components: [../../components/one-node]

images:  # the one image that holds everything
  - {name: aislemap-core, newName: aislemap, newTag: 0.2.0}
  - {name: aislemap-crawler, newName: aislemap, newTag: 0.2.0}
  - {name: aislemap-driver, newName: aislemap, newTag: 0.2.0}
  - {name: aislemap-extractor, newName: aislemap, newTag: 0.2.0}
  - {name: aislemap-taxonomy, newName: aislemap, newTag: 0.2.0}
