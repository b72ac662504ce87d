# The API replicas and the workers share nothing but PostgreSQL and Redis. docs/deploying.md says how to start this.
name: owlstream

x-settings: &settings
  OWLSTREAM_DATABASE_URL: postgresql://owlstream:${POSTGRES_PASSWORD:?set it in .env}@postgres/owlstream
  OWLSTREAM_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-owlstream: &owlstream
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 20s # to finish its requests, or hand its training back
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *owlstream
  environment: *settings
  networks: [stores]
  depends_on:
    api: { condition: service_healthy } # it migrates
  healthcheck:
    test: [CMD, owlstream, worker, --check]
    interval: 1m
    start_period: 3m

x-trainer: &trainer
  <<: *worker
  cpu_shares: 256 # against the others' 1024: a thread's own priority counts only inside its container

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: owlstream
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    networks: [stores]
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
      --appendonly yes --appendfsync always --no-appendfsync-on-rewrite yes --save ""
      --maxmemory 2304mb --maxmemory-policy noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    networks: [stores]
    volumes: [redis:/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 12

  api:
    <<: *owlstream
    scale: ${API_REPLICAS:-2}
    command: [api]
    environment:
      <<: *settings
      OWLSTREAM_ADMIN_KEY: ${OWLSTREAM_ADMIN_KEY:?set it in .env}
      OWLSTREAM_BACKBONE: ${OWLSTREAM_BACKBONE:-}
    networks: [default, stores] # it reads the cameras
    volumes: [backbones:/data]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health/ready')"]
      interval: 10s
      start_period: 5m

  proxy:
    image: caddy:2.11 # 2.6 loses the body of a request that it passes to a second replica
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    ports: ["${OWLSTREAM_PUBLISH:-127.0.0.1:8000}:8080"]
    volumes: ["./deploy/compose/Caddyfile:/etc/caddy/Caddyfile:ro"]
    restart: unless-stopped
    depends_on:
      api: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/health/ready"]
      interval: 10s

  upkeep:
    <<: *worker
    command: [worker, --queue, upkeep]
    networks: [default, stores] # it delivers to the outputs

  train:
    <<: *trainer
    scale: ${CPU_TRAINERS:-1} # 0 beside a GPU worker, or this one takes some of its trainings
    command: [worker, --queue, train]

  train-gpu:
    <<: *trainer
    profiles: [gpu]
    build:
      context: .
      args: { TORCH_INDEX: "" }
    command: [worker, --queue, train, --require-cuda]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    secrets: [viewer_key]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    profiles: [monitoring]
    command: [--config.file=/etc/alertmanager/alertmanager.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    volumes:
      - ./deploy/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/compose/datasource.yml:/etc/grafana/provisioning/datasources/owlstream.yml:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/owlstream.json:/var/lib/grafana/dashboards/owlstream/owlstream.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

networks:
  stores: { internal: true }

secrets:
  viewer_key: { environment: OWLSTREAM_VIEWER_KEY }

volumes:
  postgres:
  redis:
  backbones:
  prometheus:
  alertmanager:
  grafana:
