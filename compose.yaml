# Two nodes on one PostgreSQL. See docs/cluster.md.
x-node: &node
  build: .
  restart: unless-stopped
  # Longer than MIDTURN_SHUTDOWN_GRACE_MS and a lease together.
  stop_grace_period: 40s
  depends_on:
    postgres: { condition: service_healthy }
  environment:
    # The database is on compose's private network, and has no certificate.
    MIDTURN_DATABASE_URL: postgres://midturn:${POSTGRES_PASSWORD:?}@postgres/midturn?sslmode=disable
    MIDTURN_TOKEN: ${MIDTURN_TOKEN:?}
    MIDTURN_WORKSPACES_DIR: /workspaces
    MIDTURN_SANDBOX: required
    MIDTURN_MODEL: ${MIDTURN_MODEL:-}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
  volumes:
    - workspaces:/workspaces
  # bubblewrap makes namespaces and mounts /proc, which Docker forbids by default.
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

services:
  one:
    <<: *node
    ports: ["127.0.0.1:8787:8787"]
  two:
    <<: *node
    ports: ["127.0.0.1:8788:8787"]
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: midturn
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, midturn]
      interval: 2s

volumes:
  database:
  workspaces:
