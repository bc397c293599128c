# echo "REDIS_PASSWORD=$(openssl rand -hex 24)" >> .env
# docker compose up --build --wait --scale worker=2
# Add --profile gateway (with the inbox), notify or opencode, before `up`, for those services.
# A variable without a value here is passed on if it is set in .env or in the shell.
name: interrupt-bridge

x-bridge: &bridge
  build: .
  depends_on:
    redis:
      condition: service_healthy
  restart: unless-stopped
  read_only: true
  # For an OpenCode server or a trace collector that runs on the host.
  extra_hosts: ["host.docker.internal:host-gateway"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  BRIDGE_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env, for instance to the output of openssl rand -hex 24}@redis:6379
  BRIDGE_STREAM:
  BRIDGE_LOG_LEVEL:
  # Tracing: docs/how-to/tracing.md.
  OTEL_EXPORTER_OTLP_ENDPOINT:
  OTEL_EXPORTER_OTLP_HEADERS:
  OTEL_RESOURCE_ATTRIBUTES:
  OTEL_SERVICE_NAME:
  OTEL_TRACES_SAMPLER:
  OTEL_TRACES_SAMPLER_ARG:

services:
  redis:
    image: docker.io/library/redis:8-alpine
    user: redis
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?set it in .env, for instance to the output of openssl rand -hex 24}
      REDIS_USERS: ${REDIS_USERS:-}
    # The settings arrive on standard input, which keeps the password off every command line.
    entrypoint: ["sh", "-c"]
    command:
      - |
        case "$$REDIS_PASSWORD" in *[!A-Za-z0-9._~-]*)
          echo "REDIS_PASSWORD goes into a URL: use only letters, digits and . _ ~ -" >&2
          exit 1
        esac
        if [ "$${#REDIS_PASSWORD}" -lt 16 ]; then
          echo "REDIS_PASSWORD needs 16 characters or more, as from openssl rand -hex 24" >&2
          exit 1
        fi
        if [ -e appendonly.aof -a -d appendonlydir ] || [ -e dump.rdb -a ! -e appendonly.aof -a ! -d appendonlydir ]; then
          echo "Redis would ignore the backup: leave it alone in /data, named appendonly.aof" >&2
          exit 1
        fi
        exec redis-server - <<END
        appendonly yes
        appendfsync always
        maxmemory-policy noeviction
        requirepass $$REDIS_PASSWORD
        $$REDIS_USERS
        END
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    volumes:
      - redis-data:/data
    healthcheck:
      test: ["CMD-SHELL", 'REDISCLI_AUTH="$$REDIS_PASSWORD" redis-cli ping | grep -qx PONG']
      interval: 5s
      timeout: 3s
      start_period: 60s
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # Its health check is the image's: /readyz.
  worker:
    <<: *bridge
    environment:
      <<: *settings
      BRIDGE_CHANNEL:
      BRIDGE_A2A_VERSION:
      BRIDGE_INTERRUPT_TTL:
      BRIDGE_ON_DEADLINE:
      BRIDGE_DEDUP_WINDOW:
      BRIDGE_LOG_RETENTION:
      BRIDGE_INPUT_RETENTION:
      BRIDGE_DEAD_RETENTION:
      BRIDGE_HISTORY_RETENTION:
      BRIDGE_HISTORY_BYTES:
    # Each replica gets a free port: `docker compose port --index 1 worker 8080` tells which.
    ports:
      - 127.0.0.1::8080

  opencode:
    <<: *bridge
    profiles: [opencode]
    command: [opencode]
    environment:
      <<: *settings
      BRIDGE_HTTP_PORT: 8081
      BRIDGE_URL: ${OPENCODE_URL:-${BRIDGE_URL:-http://host.docker.internal:4096}}
      OPENCODE_SERVER_USERNAME:
      OPENCODE_SERVER_PASSWORD:
      BRIDGE_RUNTIME:
      BRIDGE_HEARTBEAT_TIMEOUT:
      BRIDGE_SUBAGENT_POLICY:
      BRIDGE_SUBAGENT_HIDE:

  # A2A, the inbox at /inbox, the API with `connect`'s WebSocket, and Web Push. It also applies the
  # policy. It refuses to start without BRIDGE_GATEWAY_TOKEN or a named token.
  gateway:
    <<: *bridge
    profiles: [gateway]
    command: [gateway]
    environment:
      <<: *settings
      BRIDGE_HTTP_PORT: 8000
      BRIDGE_GATEWAY_TOKEN:
      BRIDGE_RUNTIME:
      BRIDGE_DIRECTORY:
      BRIDGE_PUBLIC_URL:
      BRIDGE_PUSH_ALLOW:
      BRIDGE_WEB_PUSH_ALLOW:
      BRIDGE_NOTIFY_ON:
      BRIDGE_NOTIFY_AFTER:
      BRIDGE_REMIND_EVERY:
      BRIDGE_NOTIFY_PRIVATE:
      BRIDGE_NOTIFY_RUNTIME:
    ports:
      - 127.0.0.1:${GATEWAY_PORT:-8000}:8000

  notify:
    <<: *bridge
    profiles: [notify]
    command: [notify]
    environment:
      <<: *settings
      BRIDGE_HTTP_PORT: 8083
      BRIDGE_PUBLIC_URL:
      BRIDGE_NOTIFY_URL:
      BRIDGE_NOTIFY_ON:
      BRIDGE_NOTIFY_AFTER:
      BRIDGE_REMIND_EVERY:
      BRIDGE_NOTIFY_DETAILS:
      BRIDGE_NOTIFY_PRIVATE:
      BRIDGE_NOTIFY_RUNTIME:
      BRIDGE_WEBHOOK_URL:
      BRIDGE_WEBHOOK_SECRET:

volumes:
  redis-data:
