# cp .env.example .env; docker compose up --build. docs/deployment.md explains the `scale` profile.
name: theoremsmith

x-app: &app
  build:
    context: .
    args:
      ODDISH_VERSION: ${ODDISH_VERSION:-}
  env_file: .env
  environment:
    # These override .env, whose values are for a run outside a container.
    THEOREMSMITH_DATA: /data
    THEOREMSMITH_CACHE: /cache
    THEOREMSMITH_HOST: 0.0.0.0
    PORT: 8000
    # A profile cannot change another service, so setting SCALE_PASSWORD selects PostgreSQL and Redis.
    DATABASE_URL: ${DATABASE_URL:-${SCALE_PASSWORD:+postgres://theoremsmith:${SCALE_PASSWORD}@postgres/theoremsmith}}
    REDIS_URL: ${REDIS_URL:-${SCALE_PASSWORD:+redis://:${SCALE_PASSWORD}@redis}}
  volumes:
    - data:/data
    - cache:/cache
  # Lean is confined with Landlock, which needs no privilege and which Docker's default seccomp profile allows.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy, required: false }
    redis: { condition: service_healthy, required: false }

services:
  web:
    <<: *app
    ports: ["${PUBLISH_ON:-127.0.0.1:8000}:8000"]

  worker:
    <<: *app
    profiles: [scale]
    command: [theoremsmith, run_huey, --quiet]
    healthcheck: { disable: true }
    deploy:
      replicas: ${SCALE_WORKERS:-2}

  postgres:
    image: postgres:17
    profiles: [scale]
    environment:
      POSTGRES_USER: theoremsmith
      POSTGRES_PASSWORD: ${SCALE_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: during initialization, the server accepts connections only on its Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, theoremsmith]
      interval: 3s
      retries: 20
    restart: unless-stopped

  redis:
    image: redis:7
    profiles: [scale]
    # Requires a password: an untrusted lakefile has network access during a fetch, and could otherwise enqueue jobs.
    command: [redis-server, --requirepass, "${SCALE_PASSWORD:-}", --save, ""]
    environment:
      REDISCLI_AUTH: ${SCALE_PASSWORD:-}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 3s
      retries: 20
    restart: unless-stopped

volumes:
  data:
  cache:
  postgres:
