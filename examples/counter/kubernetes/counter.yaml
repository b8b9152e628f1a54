apiVersion: apps/v1
kind: Deployment
metadata:
  name: counter
spec:
  replicas: 3
  selector:
    matchLabels: &labels { app.kubernetes.io/name: counter }
  template:
    metadata:
      labels: *labels
    spec:
      # SQLite's locks work only within one machine. With a database server, drop this and the volume.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - { topologyKey: kubernetes.io/hostname, labelSelector: { matchLabels: *labels } }
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: counter
          image: counter
          args: ["-addr=counter-daemon:7337", -exchange=clicks, -db=/data/counts.db]
          env:
            - { name: SHUFFLED_TOKEN, valueFrom: { secretKeyRef: { name: counter-token, key: token } } }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 128Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: counter } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: counter
spec:
  accessModes: [ReadWriteOnce] # by any number of pods on one node
  resources:
    requests: { storage: 1Gi }
