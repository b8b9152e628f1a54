apiVersion: batch/v1
kind: Job
metadata:
  name: shuffled-consumers
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3 # all at once: producers wait for every consumer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shuffled
        app.kubernetes.io/component: consumer
    spec:
      restartPolicy: OnFailure # a replacement gets all that was not confirmed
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
          args: [recv, "--addr=shuffled:7337", --exchange=clicks]
          env:
            - { name: SHUFFLED_TOKEN_FILE, value: /run/shuffled/token }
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
