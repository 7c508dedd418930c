name: reverie

x-environment: &environment
  REVERIE_NATS_URL: nats://nats:4222
  REVERIE_DATA_DIR: /data
  REVERIE_MODEL: ${REVERIE_MODEL:-}
  REVERIE_MODEL_URL: ${REVERIE_MODEL_URL:-}
  REVERIE_MODEL_API_KEY: ${REVERIE_MODEL_API_KEY:-}
  REVERIE_SNAPSHOT_INTERVAL: ${REVERIE_SNAPSHOT_INTERVAL:-}
  REVERIE_SNAPSHOT_KEEP: ${REVERIE_SNAPSHOT_KEEP:-}
  REVERIE_BACKGROUND: ${REVERIE_BACKGROUND:-}

x-service: &service
  image: reverie:local
  pull_policy: never
  environment: *environment
  volumes: [data:/data, cache:/cache]
  depends_on: { nats: { condition: service_healthy } }
  restart: unless-stopped

x-health: &health { interval: 10s, start_period: 10m }

services:
  nats:
    image: nats:2.15.1-alpine
    command: [--config, /etc/nats/reverie.conf]
    volumes:
      - log:/data
      - ./deploy/nats.conf:/etc/nats/reverie.conf:ro
      - ./deploy/nats-health:/etc/nats/health:ro
    ports: ["127.0.0.1:4222:4222"]
    healthcheck:
      test: [CMD, sh, /etc/nats/health]
      interval: 2s
      start_period: 5m
    restart: unless-stopped

  recall:
    <<: *service
    # Only one service builds the image, since parallel builds of one tag can collide.
    build: &build { context: ., dockerfile: deploy/Dockerfile }
    command: [serve, recall]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, recall] }
  replay:
    <<: *service
    command: [serve, replay]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, replay] }
  substrate:
    <<: *service
    command: [serve, substrate]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, substrate] }
  wander:
    <<: *service
    command: [serve, wander]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, wander] }
  dream:
    <<: *service
    command: [serve, dream]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, dream] }
  express:
    <<: *service
    command: [serve, express]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, express] }
  imagination:
    <<: *service
    command: [serve, imagination]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, imagination] }
  worlds:
    <<: *service
    command: [serve, worlds]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, worlds] }
  gateway:
    <<: *service
    command: [serve, gateway]
    # Beyond loopback it needs a token, and makes one: docker compose exec gateway reverie token show
    environment: { <<: *environment, REVERIE_HTTP_HOST: 0.0.0.0 }
    ports: ["127.0.0.1:8420:8420"]
    healthcheck: { <<: *health, test: [CMD, reverie, status, --service, gateway] }

  # docker compose run --rm cli events replay --agent ada
  cli:
    <<: *service
    build: *build
    profiles: [cli]
    # Files land in ./files. On Linux, set REVERIE_USER if your `id -u`:`id -g` is another.
    user: ${REVERIE_USER:-1000:1000}
    volumes: [data:/data, cache:/cache, ./files:/files]
    restart: "no"

volumes:
  log:
  data:
  cache:
