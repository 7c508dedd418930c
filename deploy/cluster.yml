# Three servers with three replicas a stream, and recall as two shards of two replicas:
#   docker compose -f deploy/cluster.yml up --detach
name: reverie-cluster

x-environment: &environment
  REVERIE_NATS_URL: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
  REVERIE_REPLICAS: "3"
  REVERIE_DATA_DIR: /data
  REVERIE_MODEL: ${REVERIE_MODEL:-}
  REVERIE_MODEL_URL: ${REVERIE_MODEL_URL:-}
  REVERIE_MODEL_API_KEY: ${REVERIE_MODEL_API_KEY:-}
  REVERIE_BACKGROUND: ${REVERIE_BACKGROUND:-}
  REVERIE_MEMORY_BUDGET: ${REVERIE_MEMORY_BUDGET:-}

x-nats: &nats
  image: nats:2.15.1-alpine
  command: [--config, /etc/reverie/cluster.conf]
  healthcheck:
    test: [CMD, sh, /etc/reverie/nats-health]
    interval: 2s
    start_period: 5m
  restart: unless-stopped

x-service: &service
  image: reverie:local
  pull_policy: never
  environment: *environment
  volumes: [data:/data, cache:/cache]
  depends_on:
    nats-1: { condition: service_healthy }
    nats-2: { condition: service_healthy }
    nats-3: { condition: service_healthy }
  restart: unless-stopped

services:
  nats-1:
    <<: *nats
    environment: { NODE: nats-1 }
    volumes: [log-1:/data, .:/etc/reverie:ro]
    ports: ["127.0.0.1:4222:4222"]
  nats-2:
    <<: *nats
    environment: { NODE: nats-2 }
    volumes: [log-2:/data, .:/etc/reverie:ro]
    ports: ["127.0.0.1:4223:4222"]
  nats-3:
    <<: *nats
    environment: { NODE: nats-3 }
    volumes: [log-3:/data, .:/etc/reverie:ro]
    ports: ["127.0.0.1:4224:4222"]

  recall-1:
    <<: *service
    command: [serve, recall]
    environment: { <<: *environment, REVERIE_SHARD: 1/2 }
    deploy: { replicas: 2 }
  recall-2:
    <<: *service
    command: [serve, recall]
    environment: { <<: *environment, REVERIE_SHARD: 2/2 }
    deploy: { replicas: 2 }
  replay: { <<: *service, command: [serve, replay], deploy: { replicas: 2 } }
  substrate: { <<: *service, command: [serve, substrate] }
  wander: { <<: *service, command: [serve, wander] }
  dream: { <<: *service, command: [serve, dream] }
  express: { <<: *service, command: [serve, express], deploy: { replicas: 2 } }
  imagination: { <<: *service, command: [serve, imagination] }
  worlds: { <<: *service, command: [serve, worlds] }
  gateway:
    <<: *service
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [serve, gateway]
    environment: { <<: *environment, REVERIE_HTTP_HOST: 0.0.0.0 }
    ports: ["127.0.0.1:8420:8420"]

volumes:
  log-1:
  log-2:
  log-3:
  data:
  cache:
