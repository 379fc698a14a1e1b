# Workers, the rebuilder and the API, for a Kafka and a Redis of your own. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - worker.yaml
  - rebuilder.yaml
  - api.yaml

labels:
  - pairs: {app.kubernetes.io/name: freshrank}
    includeSelectors: true

# All three read these, so they agree on the model. A change renames the map, which restarts the pods.
configMapGenerator:
  - name: freshrank
    literals:
      - FRESHRANK_KAFKA_BOOTSTRAP_SERVERS=kafka:9092
      - FRESHRANK_KAFKA_TOPICS=events
      - FRESHRANK_LOG_FORMAT=json
