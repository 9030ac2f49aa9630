# A whole app, which runs under `docker compose up` and under `tidelog deploy`. See docs/deploy.md.
x-app: &app
  build: .
  env_file: .env
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  web:
    <<: *app
    command: web
    ports: ["127.0.0.1:${WEB_PORT:-8000}:8000"]
    restart: unless-stopped
    x-tidelog:
      hosts: [shop.localhost]
      canary: 25%
      autoscale: {min: 2, max: 4, cpu: 60%}
  worker:
    <<: *app
    command: worker
    restart: unless-stopped
    x-tidelog:
      autoscale: {min: 1, max: 4, redis: {address: "redis:6379", list: orders}, perPod: 20}
  migrate:
    <<: *app
    command: migrate
    depends_on:
      db: {condition: service_healthy}
  nightly:
    <<: *app
    command: report
    profiles: [cron]
    x-tidelog: {schedule: "0 3 * * *"}
  db:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD:?copy .env.example to .env}
    expose: [5432]
    volumes: ["db:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, --host=localhost], interval: 5s}
    restart: unless-stopped
  redis:
    image: redis:8
    command: redis-server --appendonly yes
    expose: [6379]
    volumes: ["queue:/data"]
    restart: unless-stopped

volumes:
  db:
  queue:
