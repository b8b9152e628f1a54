apiVersion: batch/v1
kind: Job
metadata:
  name: shuffled-consumers
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3 # all at once: producers wait for every consumer
  # A consumer that is killed or evicted is replaced, and gets all that was not confirmed.
  # One that exits 1 or 2 has found that the run is over, and a replacement would only wait.
  podFailurePolicy:
    rules:
      - { action: Ignore, onPodConditions: [{ type: DisruptionTarget, status: "True" }] }
      - { action: FailJob, onExitCodes: { operator: In, values: [1, 2] } }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shuffled
        app.kubernetes.io/component: consumer
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would look like SHUFFLED_<FLAG>
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: consumer # your program goes here, and connects to shuffled:7337
          image: shuffled
          # The name has no address while the producers are Pending, so --grace must outlast that.
          args: [recv, "--addr=shuffled:7337", --exchange=clicks, --grace=1h]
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
      volumes:
        - name: token
          secret: { secretName: shuffled-token, defaultMode: 0440 }
