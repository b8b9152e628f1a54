# Producers send to counter-daemon:7337. As the only daemon, it also coordinates.
apiVersion: v1
kind: Service
metadata:
  name: counter-daemon
spec:
  selector: { app.kubernetes.io/name: counter-daemon }
  ports:
    - { name: shuffle, port: 7337 }
    - { name: admin, port: 7338 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: counter-daemon
spec:
  replicas: 1
  strategy: { type: Recreate } # never two behind one address
  selector:
    matchLabels: &labels { app.kubernetes.io/name: counter-daemon }
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables could look like SHUFFLED_<FLAG>
      securityContext: { runAsNonRoot: true, runAsUser: 65532, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: shuffled
          image: shuffled
          env:
            - { name: SHUFFLED_TOKEN, valueFrom: { secretKeyRef: { name: counter-token, key: token } } }
          readinessProbe:
            httpGet: { path: /readyz, port: 7338 }
            periodSeconds: 2
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { cpu: "1", memory: 128Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
