apiVersion: v1
kind: ServiceAccount
metadata:
  name: shuffled-spark
---
# What Spark's driver needs to start its executors, and to clean up after them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shuffled-spark
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shuffled-spark
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: shuffled-spark }
subjects: [{ kind: ServiceAccount, name: shuffled-spark }]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shuffled-spark
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: shuffled-spark
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 185, runAsGroup: 185, fsGroup: 185, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: driver
          image: shuffled-spark
          command:
            - /opt/spark/bin/spark-submit
            - --properties-file=/etc/spark/spark.conf
            - --conf=spark.driver.host=$(POD_IP)
            - --conf=spark.kubernetes.driver.pod.name=$(POD_NAME)
            - --conf=spark.kubernetes.namespace=$(POD_NAMESPACE)
            - /opt/spark/examples/src/main/python/wordcount.py
            - /usr/share/common-licenses/GPL-3
          env:
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: POD_NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
          resources:
            requests: { cpu: 500m, memory: 1536Mi }
            limits: { memory: 1536Mi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: token, mountPath: /run/shuffled, readOnly: true }
            - { name: settings, mountPath: /etc/spark, readOnly: true }
      volumes:
        - name: token
          secret: { secretName: shuffled-store-token, defaultMode: 0440 }
        - name: settings
          configMap: { name: shuffled-spark }
