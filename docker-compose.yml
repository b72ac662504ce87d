# The API and the workers share nothing but PostgreSQL and Redis. docs/running.md says how to start this.
name: owlstream

x-stores: &stores
  OWLSTREAM_DATABASE_URL: postgresql://owlstream:${POSTGRES_PASSWORD:?set it in .env}@postgres/owlstream
  OWLSTREAM_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-worker: &worker
  build: .
  environment: *stores
  restart: unless-stopped
  init: true
  depends_on:
    api: { condition: service_healthy } # it migrates

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: owlstream
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, owlstream]
      interval: 5s
      retries: 12

  redis:
    image: redis:8
    command: >-
      redis-server --requirepass ${REDIS_PASSWORD:?set it in .env}
      --appendonly yes --appendfsync always --maxmemory-policy noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: [redis:/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 12

  api:
    build: .
    command: [api]
    environment:
      <<: *stores
      OWLSTREAM_ADMIN_KEY: ${OWLSTREAM_ADMIN_KEY:?set it in .env}
    ports: ["${OWLSTREAM_PUBLISH:-127.0.0.1:8000}:8000"]
    restart: unless-stopped
    init: true
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health/ready')"]
      interval: 10s
      start_period: 5m

  upkeep:
    <<: *worker
    command: [worker, --queue, upkeep]

  train:
    <<: *worker
    scale: ${CPU_TRAINERS:-1} # 0 beside a GPU worker, or this one takes some of its trainings
    command: [worker, --queue, train]

  train-gpu:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args: { TORCH_INDEX: https://pypi.org/simple }
    command: [worker, --queue, train, --require-cuda]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  postgres:
  redis:
