# /data in every pod: the home folder, the inbox and the model cache.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: aislemap-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
