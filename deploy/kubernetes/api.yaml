apiVersion: apps/v1
kind: Deployment
metadata:
  name: freshrank-api
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: &labels {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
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
        - name: api
          image: freshrank
          command: [freshrank, serve, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: {name: freshrank}
          env:
            - {name: NUMBA_CACHE_DIR, value: /tmp/numba}
            - name: FRESHRANK_API_KEY
              valueFrom: {secretKeyRef: {name: freshrank, key: api-key}}
            - name: FRESHRANK_REDIS_URL
              valueFrom: {secretKeyRef: {name: freshrank, key: redis-url}}
            - name: FRESHRANK_KAFKA_OPTIONS
              valueFrom: {secretKeyRef: {name: freshrank, key: kafka-options, optional: true}}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe: # the port opens after the model loads
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop: # requests keep coming until every node knows that the pod is going
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 1Gi}
          volumeMounts: *mounts
          securityContext: *confined
---
apiVersion: v1
kind: Service
metadata:
  name: freshrank-api
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: freshrank-api
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # a pod that serves nothing need not be kept
  selector:
    matchLabels: {app.kubernetes.io/component: api}
