# Kilowatch on one machine, with its own Kafka, Redis, Prometheus and Grafana. See docs/deployment.md.
name: kilowatch

x-service: &service
  restart: unless-stopped
  logging:
    driver: local # rotates, unlike the default

x-kilowatch: &kilowatch
  <<: *service
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  mem_limit: 1g
  stop_grace_period: 1m
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

# The simulated night has topics and a Redis database of its own, so it never mixes with real data.
x-demo: &demo
  <<: *kilowatch
  profiles: [demo]
  volumes:
    - ./deploy/settings/demo.toml:/etc/kilowatch.toml:ro
  environment:
    KILOWATCH_CONFIG: /etc/kilowatch.toml
    KILOWATCH_STORE__URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/1

services:
  worker:
    <<: *kilowatch
    deploy:
      replicas: ${WORKERS:-2}
    volumes:
      - ${SETTINGS_FILE:-./deploy/settings/local.toml}:/etc/kilowatch.toml:ro
    env_file:
      - {path: deploy/worker.env, required: false}
    environment:
      KILOWATCH_CONFIG: /etc/kilowatch.toml
      KILOWATCH_OUTPUT__KAFKA__BOOTSTRAP_SERVERS: kafka:19092
      KILOWATCH_STORE__URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

  demo-worker:
    <<: *demo
    networks:
      default:
        aliases: [worker] # the name that Prometheus scrapes

  demo-feed:
    <<: *demo
    command: [demo, --feed]
    restart: "no"
    healthcheck: {disable: true}
    depends_on:
      demo-worker: {condition: service_healthy}

  kafka:
    <<: *service
    image: apache/kafka:4.3.1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_MESSAGE_MAX_BYTES: 8454144 # a notice with its sky maps
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 1m

  redis:
    <<: *service
    image: redis:8.2
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env}
      - --appendonly
      - "yes"
      - --save
      - ""
      - --maxmemory
      - ${REDIS_MAXMEMORY:-8gb}
      - --maxmemory-policy
      - noeviction
    volumes: ["redis:/data"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/operator.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"

volumes:
  kafka:
  redis:
  prometheus:
  grafana:
