# The name "shuffled" resolves to every daemon, and each consumer reads from them all.
apiVersion: v1
kind: Service
metadata:
  name: shuffled
spec:
  clusterIP: None
  # A draining daemon is not ready, but its consumers must still be able to reach it.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: shuffled
    app.kubernetes.io/component: producer
  ports:
    - { name: shuffle, port: 7337 }
    - { name: admin, port: 7338 }
