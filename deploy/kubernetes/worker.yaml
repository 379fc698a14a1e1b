apiVersion: apps/v1
kind: Deployment
metadata:
  name: freshrank-worker
spec:
  replicas: 2 # more than the largest topic has partitions would be idle
  selector:
    matchLabels: &labels {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 60 # for the batch in hand, even if Redis takes its 30 s to time out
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
        - name: worker
          image: freshrank
          command: [freshrank, run]
          envFrom:
            - configMapRef: {name: freshrank}
          env:
            - {name: NUMBA_CACHE_DIR, value: /tmp/numba}
            - {name: FRESHRANK_METRICS_ADDRESS, value: "0.0.0.0:9100"}
            # The rebuilder's job: a rebuild needs far more memory than a worker.
            - {name: FRESHRANK_REBUILD_INTERVAL, value: "0"}
            - name: FRESHRANK_REDIS_URL
              valueFrom: {secretKeyRef: {name: freshrank, key: redis-url}}
            - name: FRESHRANK_KAFKA_OPTIONS
              valueFrom: {secretKeyRef: {name: freshrank, key: kafka-options, optional: true}}
            - name: FRESHRANK_SCHEMA_REGISTRY_URL
              valueFrom: {secretKeyRef: {name: freshrank, key: schema-registry-url, optional: true}}
          ports:
            - {name: metrics, containerPort: 9100}
          startupProbe: # the port opens before the model loads
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 1Gi}
          volumeMounts: *mounts
          securityContext: *confined
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: freshrank-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # else paused workers would hold up a node's drain
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
