# /data in every pod: the home folder, the inbox and the model cache. It must support flock across nodes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: aislemap-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
