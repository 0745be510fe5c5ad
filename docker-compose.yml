# docker compose up                      one service on SQLite, at localhost:8000
# docker compose --profile replicas up   also two replicas on PostgreSQL behind a proxy, at localhost:8080
# docker compose --profile monitoring up also Prometheus, at localhost:9090. Set MAHAL_METRICS_KEY to any secret first.

x-environment: &environment
  # Callers arrive from Docker's gateway, so the loopback port stands in for the check of their address.
  # Set MAHAL_API_KEY before you publish a port more widely.
  MAHAL_AUTH: host
  MAHAL_API_KEY: ${MAHAL_API_KEY:-}
  MAHAL_SCORE_KEY: ${MAHAL_SCORE_KEY:-}
  MAHAL_METRICS_KEY: ${MAHAL_METRICS_KEY:-}

x-service: &service
  build: .
  restart: unless-stopped
  stop_grace_period: 1m

x-replica: &replica
  <<: *service
  profiles: [replicas]
  networks: [replicas]
  environment:
    <<: *environment
    MAHAL_DATABASE: postgresql://mahal@postgres/mahal
    PGPASSWORD: ${POSTGRES_PASSWORD:-mahal}
  depends_on:
    postgres:
      condition: service_healthy

services:
  mahal:
    <<: *service
    environment: *environment
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["models:/data"]

  replica-1: *replica
  replica-2: *replica

  postgres:
    image: postgres:17
    profiles: [replicas]
    networks: [replicas]
    restart: unless-stopped
    environment:
      POSTGRES_USER: mahal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-mahal}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mahal]
      interval: 2s
      retries: 30

  proxy:
    image: nginx:1.28-alpine
    profiles: [replicas]
    networks: [replicas]
    restart: unless-stopped
    stop_grace_period: 1m
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      replica-1:
        condition: service_healthy
      replica-2:
        condition: service_healthy

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./monitoring:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [metrics_key]
    depends_on: [mahal]

secrets:
  metrics_key:
    environment: MAHAL_METRICS_KEY

networks:
  replicas:

volumes:
  models:
  postgres:
  prometheus:
