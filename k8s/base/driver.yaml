# The daily run: it labels, folds the profiles and trains. Start one now with: kubectl create job NAME --from=cronjob/aislemap-driver
apiVersion: batch/v1
kind: CronJob
metadata:
  name: aislemap-driver
spec:
  schedule: "0 1 * * *"
  jobTemplate:
    spec:
      backoffLimit: 4  # a new pod takes up the shards that the last one left
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
          - action: FailJob  # unusable input stays unusable
            onExitCodes: {operator: In, values: [2]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: driver}
        spec:
          serviceAccountName: aislemap-driver
          containers:
            - name: aislemap
              image: aislemap-driver
              envFrom:
                - configMapRef: {name: aislemap-settings}
                - secretRef: {name: aislemap-database}
                - secretRef: {name: aislemap-storage, optional: true}
              volumeMounts:
                - {name: key, mountPath: /etc/aislemap/key, readOnly: true}
              command: [sh, -fc]
              args:
                - |
                  aislemap label "$LOGS" --layout "$LAYOUT" --consent "$CONSENT" $LABEL_OPTIONS --json
                  labelled=$?  # after 1, such as for a corrupt file, the other files' events are stored
                  [ $labelled -le 1 ] || exit $labelled
                  aislemap profile fold || exit 1
                  for of in items categories; do aislemap next train --of $of --if-any || exit 1; done
                  exit $labelled
              env:
                - {name: AISLEMAP_KUBERNETES_DEPLOYMENT, value: aislemap-extractor}
                - name: AISLEMAP_KUBERNETES_NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
              resources:
                requests: {cpu: 250m, memory: 512Mi}
                limits: {cpu: "2", memory: 4Gi}
          volumes:
            - {name: tls, secret: {secretName: aislemap-tls-driver, defaultMode: 0440}}
            - {name: key, secret: {secretName: aislemap-key, defaultMode: 0440}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aislemap-driver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aislemap-driver
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: [aislemap-extractor], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [aislemap-extractor], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aislemap-driver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aislemap-driver}
subjects:
  - {kind: ServiceAccount, name: aislemap-driver}
