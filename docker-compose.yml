name: reverie

x-environment: &environment
  REVERIE_NATS_URL: nats://nats:4222
  REVERIE_DATA_DIR: /data
  # Reverie takes an empty variable as unset.
  REVERIE_NATS_USER: ${REVERIE_NATS_USER:-}
  REVERIE_NATS_PASSWORD: ${REVERIE_NATS_PASSWORD:-}
  REVERIE_NATS_TOKEN: ${REVERIE_NATS_TOKEN:-}
  REVERIE_HTTP_TOKEN: ${REVERIE_HTTP_TOKEN:-}
  REVERIE_BACKGROUND: ${REVERIE_BACKGROUND:-}
  REVERIE_IMAGINE_IDLE: ${REVERIE_IMAGINE_IDLE:-}
  REVERIE_WANDER_IDLE: ${REVERIE_WANDER_IDLE:-}
  REVERIE_NREM_IDLE: ${REVERIE_NREM_IDLE:-}
  REVERIE_REM_IDLE: ${REVERIE_REM_IDLE:-}
  REVERIE_IMAGINE_INTERVAL: ${REVERIE_IMAGINE_INTERVAL:-}
  REVERIE_SYNTHETIC_LIFETIME: ${REVERIE_SYNTHETIC_LIFETIME:-}
  REVERIE_MEMORY_BUDGET: ${REVERIE_MEMORY_BUDGET:-}
  REVERIE_MODEL: ${REVERIE_MODEL:-}
  REVERIE_MODEL_URL: ${REVERIE_MODEL_URL:-}
  REVERIE_MODEL_API_KEY: ${REVERIE_MODEL_API_KEY:-}
  REVERIE_MODEL_QUERY_PREFIX: ${REVERIE_MODEL_QUERY_PREFIX:-}
  REVERIE_MODEL_TEXT_PREFIX: ${REVERIE_MODEL_TEXT_PREFIX:-}
  REVERIE_RERANKER: ${REVERIE_RERANKER:-}
  REVERIE_SNAPSHOT_INTERVAL: ${REVERIE_SNAPSHOT_INTERVAL:-}
  REVERIE_SNAPSHOT_KEEP: ${REVERIE_SNAPSHOT_KEEP:-}
  REVERIE_LLM: ${REVERIE_LLM:-}
  REVERIE_LLM_URL: ${REVERIE_LLM_URL:-}
  REVERIE_LLM_API_KEY: ${REVERIE_LLM_API_KEY:-}
  REVERIE_LLM_TIMEOUT: ${REVERIE_LLM_TIMEOUT:-}
  REVERIE_TIMEZONE: ${REVERIE_TIMEZONE:-}
  REVERIE_KEEP_HISTORY: ${REVERIE_KEEP_HISTORY:-}
  REVERIE_KEEP_MEMORIES: ${REVERIE_KEEP_MEMORIES:-}
  REVERIE_PRUNE_IDLE: ${REVERIE_PRUNE_IDLE:-}
  HF_TOKEN: ${HF_TOKEN:-}
  # The Hub's client would take an empty one as an address.
  HF_ENDPOINT: &hub ${HF_ENDPOINT:-https://huggingface.co}

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  args: { HF_ENDPOINT: *hub }

x-service: &service
  image: reverie:local
  pull_policy: never
  environment: *environment
  volumes: [data:/data, cache:/cache]
  # Only Docker Desktop has this name by itself.
  extra_hosts: ["host.docker.internal:host-gateway"]
  depends_on: { nats: { condition: service_healthy } }
  restart: unless-stopped

x-health: &health { interval: 10s, start_period: 10m }

services:
  nats:
    image: nats:2.15.1-alpine
    entrypoint: [sh, /etc/reverie/nats-start]
    command: [--config, /etc/reverie/nats.conf]
    environment:
      REVERIE_STORE_LIMIT: ${REVERIE_STORE_LIMIT:-}
    volumes: [log:/data, ./deploy:/etc/reverie:ro]
    ports: ["127.0.0.1:4222:4222"]
    healthcheck:
      test: [CMD, sh, /etc/reverie/nats-health]
      interval: 2s
      start_period: 5m
    restart: unless-stopped

  recall:
    <<: *service
    # Only one service builds the image, since parallel builds of one tag can collide.
    build: *build
    command: [serve, recall]
    healthcheck: { <<: *health, test: [CMD, service-health, recall] }
  replay:
    <<: *service
    command: [serve, replay]
    healthcheck: { <<: *health, test: [CMD, service-health, replay] }
  substrate:
    <<: *service
    command: [serve, substrate]
    healthcheck: { <<: *health, test: [CMD, service-health, substrate] }
  wander:
    <<: *service
    command: [serve, wander]
    healthcheck: { <<: *health, test: [CMD, service-health, wander] }
  dream:
    <<: *service
    command: [serve, dream]
    healthcheck: { <<: *health, test: [CMD, service-health, dream] }
  express:
    <<: *service
    command: [serve, express]
    healthcheck: { <<: *health, test: [CMD, service-health, express] }
  imagination:
    <<: *service
    command: [serve, imagination]
    healthcheck: { <<: *health, test: [CMD, service-health, imagination] }
  worlds:
    <<: *service
    command: [serve, worlds]
    healthcheck: { <<: *health, test: [CMD, service-health, worlds] }
  gateway:
    <<: *service
    command: [serve, gateway]
    # Beyond loopback it needs a token, and makes one: docker compose exec gateway reverie token show
    environment: { <<: *environment, REVERIE_HTTP_HOST: 0.0.0.0 }
    ports:
      - host_ip: ${REVERIE_HTTP_HOST:-127.0.0.1}
        published: ${REVERIE_HTTP_PORT:-8420}
        target: 8420
    healthcheck: { <<: *health, test: [CMD, service-health, gateway] }

  # docker compose run --rm cli events replay --agent ada
  cli:
    <<: *service
    build: *build
    profiles: [cli]
    # The entrypoint changes from root to the owner of files/.
    user: root
    volumes: [data:/data, cache:/cache, ./files:/files]
    restart: "no"

volumes:
  log:
  data:
  cache:
