apiVersion: batch/v1
kind: Job
metadata:
  name: shuffled-producers
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # A second run of a producer would repeat records, and is refused without --replace.
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shuffled
        app.kubernetes.io/component: producer
    spec:
      restartPolicy: Never
      # The sidecar gets SIGTERM once the producer has exited. This covers the producer's
      # last flush and then the daemon's --drain-timeout of 25 s.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would look like SHUFFLED_<FLAG>
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: shuffled
          image: shuffled
          restartPolicy: Always # a native sidecar: it starts first and stops last
          args: [serve, "--listen=:7337", "--listen=unix:/run/socket/shuffled.sock", "--admin=:7338"]
          env:
            - { name: SHUFFLED_TOKEN_FILE, value: /run/shuffled/token }
          ports:
            - { name: shuffle, containerPort: 7337 }
            - { name: admin, containerPort: 7338 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 3
          resources: # the daemon derives its budget and its loops from the limits
            requests: { cpu: 250m, memory: 128Mi }
            limits: { cpu: "1", memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: token, mountPath: /run/shuffled, readOnly: true }
            - { name: socket, mountPath: /run/socket }
      containers:
        - name: producer # your program goes here, and shares memory with its sidecar through the socket
          image: shuffled
          args: [send, "--addr=unix:/run/socket/shuffled.sock", --exchange=clicks, --producers=2, --consumers=3, "--key=field:1", /input/input.txt]
          env:
            - { name: SHUFFLED_TOKEN_FILE, value: /run/shuffled/token }
            - name: SHUFFLED_RUN # launch.sh sets it
              valueFrom:
                fieldRef: { fieldPath: "metadata.annotations['shuffled-run']" }
            - name: SHUFFLED_INDEX
              valueFrom:
                fieldRef: { fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']" }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: token, mountPath: /run/shuffled, readOnly: true }
            - { name: socket, mountPath: /run/socket }
            - { name: input, mountPath: /input, readOnly: true }
      volumes:
        - name: token
          secret: { secretName: shuffled-token, defaultMode: 0440 }
        - name: socket
          emptyDir: {}
        - name: input
          configMap: { name: shuffled-input }
