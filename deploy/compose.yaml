# One daemon, a producer on its Unix socket, and two consumers over TCP. The page is at
# http://localhost:7338, with the token as its password.
#
#   export SHUFFLED_TOKEN=$(openssl rand -hex 32)
#   SHUFFLED_RUN=$(openssl rand -hex 8) docker compose -f deploy/compose.yaml up --build
name: shuffled

x-common: &common
  image: localhost/shuffled:dev
  pull_policy: never
  environment: &environment
    SHUFFLED_TOKEN: ${SHUFFLED_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-client: &client
  <<: *common
  environment:
    <<: *environment
    SHUFFLED_RUN: ${SHUFFLED_RUN:?set it anew for each launch, such as to the output of openssl rand -hex 8}
  healthcheck: { disable: true } # the image's check is for a daemon
  depends_on:
    daemon: { condition: service_healthy }

services:
  daemon:
    <<: *common
    build: ..
    command: [serve, "--listen=:7337", "--listen=unix:/run/socket/shuffled.sock"]
    volumes: ["socket:/run/socket"]
    mem_limit: 128m # the daemon derives its budget from this
    memswap_limit: 128m
    stop_grace_period: 30s # more than the daemon's --drain-timeout of 25 s
    restart: unless-stopped
    ports: ["127.0.0.1:7337:7337", "127.0.0.1:7338:7338"]
  producer:
    <<: *client
    command: [send, "--addr=unix:/run/socket/shuffled.sock", --exchange=clicks, --consumers=2, "--key=field:1", /input.txt]
    volumes: ["socket:/run/socket", "./kubernetes/input.txt:/input.txt:ro"]
  consumer-0:
    <<: *client
    command: [recv, "--addr=daemon:7337", --exchange=clicks, --index=0]
  consumer-1:
    <<: *client
    command: [recv, "--addr=daemon:7337", --exchange=clicks, --index=1]

volumes:
  socket:
    driver_opts: { type: tmpfs, device: tmpfs, o: "uid=65532,gid=65532,mode=0770" }
