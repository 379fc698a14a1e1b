# Nothing else depends on this file: an overlay may delete the CronJob and run the rebuild elsewhere.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: freshrank-rebuilder
spec:
  schedule: "7 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 10800 # else one that hangs would forbid all the later ones
      template:
        metadata:
          labels: {app.kubernetes.io/component: rebuilder}
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 5 # a rebuild may be killed at any point
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
          initContainers:
            # numba reads the image's compiled kernels only from a folder that it can write to.
            - name: copy-kernels
              image: freshrank
              command: [cp, -R, /var/cache/freshrank/., /tmp/numba]
              resources:
                requests: {cpu: 50m, memory: 64Mi}
                limits: {memory: 64Mi}
              volumeMounts: &mounts
                - {name: tmp, mountPath: /tmp}
              securityContext: &confined
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
          containers:
            - name: rebuilder
              image: freshrank
              command: [freshrank, rebuild]
              envFrom:
                - configMapRef: {name: freshrank}
              env:
                - {name: NUMBA_CACHE_DIR, value: /tmp/numba}
                - name: FRESHRANK_REDIS_URL
                  valueFrom: {secretKeyRef: {name: freshrank, key: redis-url}}
              resources: # it holds all histories in memory
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "4", memory: 4Gi}
              volumeMounts: *mounts
              securityContext: *confined
