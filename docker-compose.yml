# docker compose up                      Kafka, Redis, the worker, and the API with its dashboard
# docker compose --profile traffic up    and a simulated shop that sends events
# docker compose logs api                the dashboard's link, with the API key
name: freshrank

x-freshrank: &freshrank
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  environment: &environment
    FRESHRANK_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
    FRESHRANK_KAFKA_TOPICS: events
    FRESHRANK_REDIS_URL: redis://redis:6379
  depends_on:
    create-topic:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  kafka:
    image: &kafka-image apache/kafka:4.1.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # A client is sent on to the advertised address, so the host and the containers each need their own.
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      # Redis holds offsets into this log, so the two must last equally long.
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  create-topic:
    image: *kafka-image
    command: >
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic events --partitions 8 --replication-factor 1
    depends_on:
      kafka:
        condition: service_healthy

  redis:
    image: redis:8.8.0-alpine
    restart: unless-stopped
    # Histories are the truth: they must survive a restart and never be evicted.
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - redis:/data
    healthcheck:
      # redis-cli exits 0 on the error that Redis answers while it loads its data.
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      timeout: 3s
      start_period: 60s

  worker:
    <<: *freshrank
    command: [freshrank, run]
    environment:
      <<: *environment
      FRESHRANK_METRICS_ADDRESS: 127.0.0.1:9100
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, &fetch "import sys, urllib.request as r; r.urlopen(sys.argv[1])", "http://127.0.0.1:9100/readyz"]
      interval: 15s
      timeout: 5s
      start_period: 60s

  api:
    <<: *freshrank
    # A published port needs 0.0.0.0, which other containers can reach too, so there must be a key.
    # Set FRESHRANK_API_KEY for one that outlasts a restart.
    command: [freshrank, serve, --host, 0.0.0.0, --port, "8000", --random-key]
    environment:
      <<: *environment
      FRESHRANK_API_KEY: ${FRESHRANK_API_KEY:-}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:8000/readyz"]
      interval: 15s
      timeout: 5s
      start_period: 60s

  traffic:
    <<: *freshrank
    profiles: [traffic]
    command: [freshrank, demo, --traffic]

volumes:
  kafka:
  redis:
