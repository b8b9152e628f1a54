apiVersion: v1
kind: Service
metadata:
  name: shuffled-store
spec:
  clusterIP: None
  # A draining daemon is not ready, but its clients must still be able to reach it.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: shuffled
    app.kubernetes.io/component: store
  ports:
    - { name: shuffle, port: 7337 }
    - { name: admin, port: 7338 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shuffled-store
spec:
  serviceName: shuffled-store
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: shuffled, app.kubernetes.io/component: store }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shuffled, app.kubernetes.io/component: store }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would look like SHUFFLED_<FLAG>
      securityContext: { runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: shuffled
          image: shuffled
          # The limit also covers the page cache, so --memory leaves most of it for that.
          args: [serve, "--listen=:7337", "--admin=:7338", --token-file=/run/shuffled/token, --memory=256MiB, --data-dir=/data, --disk=90GiB]
          ports: [{ name: shuffle, containerPort: 7337 }, { name: admin, containerPort: 7338 }]
          startupProbe: { httpGet: { path: /healthz, port: admin }, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 300 }
          livenessProbe: { httpGet: { path: /healthz, port: admin }, periodSeconds: 10, timeoutSeconds: 3 }
          readinessProbe: { httpGet: { path: /readyz, port: admin }, periodSeconds: 2, timeoutSeconds: 3 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: token, mountPath: /run/shuffled, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - name: token
          secret: { secretName: shuffled-store-token, defaultMode: 0440 }
