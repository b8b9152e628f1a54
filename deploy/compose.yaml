# One daemon, one producer and two consumers. The page is at http://localhost:7338, with
# the token as its password.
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
    mem_limit: 128m # the daemon derives its budget from this
    memswap_limit: 128m
    stop_grace_period: 30s # more than the daemon's --drain-timeout of 25 s
    restart: unless-stopped
    ports: ["127.0.0.1:7337:7337", "127.0.0.1:7338:7338"]
  producer:
    <<: *client
    command: [send, "--addr=daemon:7337", --exchange=clicks, --consumers=2, "--key=field:1", /input.txt]
    volumes: ["./kubernetes/input.txt:/input.txt:ro"]
  consumer-0:
    <<: *client
    command: [recv, "--addr=daemon:7337", --exchange=clicks, --index=0]
  consumer-1:
    <<: *client
    command: [recv, "--addr=daemon:7337", --exchange=clicks, --index=1]
