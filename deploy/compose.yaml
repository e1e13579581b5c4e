# A queue manager of three members, with TLS and sign-in. See docs/deploying.md.
#   docker compose up -d
#   docker compose run --rm cli status

x-container: &container
  image: ${KEELMQ_IMAGE:-keelmq:0.1.0}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-member: &member
  <<: *container
  command: [serve, --config, /etc/keelmq/keelmq.toml, --data, /var/lib/keelmq/data, --http, "0.0.0.0:9414"]
  environment:
    KEELMQ_OPERATOR: /var/lib/keelmq/data
  depends_on:
    init: {condition: service_completed_successfully}
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, keelmq, status]
    interval: 10s

services:
  # Makes the CA and the certificates, once. It is root, without a network, so that it can give the files away.
  init:
    <<: *container
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${KEELMQ_BASE_IMAGE:-debian:stable-slim}
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    entrypoint: [sh, -ec]
    command:
      - |
        [ ! -e /keys/ca/complete ] || exit 0
        keelmq init --qmgr "$$0" --members a=mq-a:1414,b=mq-b:1414,c=mq-c:1414 --out /tmp/keys
        cp -a /tmp/keys/* /keys/
        chown -R 10001:10001 /keys/*
        touch /keys/ca/complete
      - ${KEELMQ_QMGR:-QM1}
    tmpfs: [/tmp]
    volumes: &all-keys ["ca:/keys/ca", "admin:/keys/admin", "keys-a:/keys/a", "keys-b:/keys/b", "keys-c:/keys/c"]

  mq-a:
    <<: *member
    volumes: ["data-a:/var/lib/keelmq", "keys-a:/etc/keelmq:ro"]
    ports: ["127.0.0.1:${KEELMQ_PORT_A-1414}:1414", "127.0.0.1:${KEELMQ_HTTP_PORT_A-9414}:9414"]
  mq-b:
    <<: *member
    volumes: ["data-b:/var/lib/keelmq", "keys-b:/etc/keelmq:ro"]
    ports: ["127.0.0.1:${KEELMQ_PORT_B-1415}:1414", "127.0.0.1:${KEELMQ_HTTP_PORT_B-9415}:9414"]
  mq-c:
    <<: *member
    volumes: ["data-c:/var/lib/keelmq", "keys-c:/etc/keelmq:ro"]
    ports: ["127.0.0.1:${KEELMQ_PORT_C-1416}:1414", "127.0.0.1:${KEELMQ_HTTP_PORT_C-9416}:9414"]

  # Any keelmq command, as the administrator.
  cli:
    <<: *container
    profiles: [tools]
    environment:
      KEELMQ_CLIENT_CONFIG: /etc/keelmq/client.toml
    tmpfs: [/tmp]
    volumes: ["admin:/etc/keelmq:ro"]

  # `keelmq certificate`, with the CA in /keys/ca.
  certificate:
    <<: *container
    profiles: [tools]
    network_mode: none
    entrypoint: [keelmq, certificate]
    command: [--help]
    working_dir: /keys
    volumes: *all-keys

volumes:
  ca:
  admin:
  keys-a:
  keys-b:
  keys-c:
  data-a:
  data-b:
  data-c:
