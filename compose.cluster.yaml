# Three nodes, any one of which can be lost. See docs/cluster.md.
#
#   docker compose -f compose.cluster.yaml up --detach
#
# Each container stands for a machine, and runs what one would: NATS, a copy of every service, an
# agent and a router. All that Tidelog sends between them goes by TLS.

x-container: &container
  image: ${TIDELOG_IMAGE:-tidelog:local}
  # It is built here, by the keys service. A registry's image of that name is somebody else's.
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *container
  restart: unless-stopped
  # Stopping a node stops its pods, each within its grace period.
  stop_grace_period: 45s
  depends_on:
    keys: {condition: service_completed_successfully}
  environment:
    TIDELOG_HTTPS: 0.0.0.0:7443
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}
  healthcheck:
    test:
      - CMD
      - bash
      - -ec
      - exec 3<>/dev/tcp/127.0.0.1/7420; printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3; grep -q ' 200 ' <&3
    interval: ${TIDELOG_HEALTH_INTERVAL:-5s}
    timeout: 5s
    start_period: 60s

services:
  # It writes the cluster file at the first start, and leaves it be from then on.
  keys:
    <<: *container
    build:
      context: .
      args:
        BASE: ${TIDELOG_BASE_IMAGE:-debian:13-slim}
    command: cluster /var/lib/tidelog/cluster.json node-1 node-2 node-3
    volumes: [keys:/var/lib/tidelog]

  node-1:
    <<: *node
    hostname: node-1
    command: up --cluster /keys/cluster.json --address node-1
    volumes: [node-1:/var/lib/tidelog, "keys:/keys:ro"]
    ports:
      - 127.0.0.1:${TIDELOG_HTTPS_PORT_1:-7441}:7443
      - ${TIDELOG_SERVICE_ADDRESS:-127.0.0.1}:${TIDELOG_SERVICE_PORT_1:-30081}:30080

  node-2:
    <<: *node
    hostname: node-2
    command: up --cluster /keys/cluster.json --address node-2
    volumes: [node-2:/var/lib/tidelog, "keys:/keys:ro"]
    ports:
      - 127.0.0.1:${TIDELOG_HTTPS_PORT_2:-7442}:7443
      - ${TIDELOG_SERVICE_ADDRESS:-127.0.0.1}:${TIDELOG_SERVICE_PORT_2:-30082}:30080

  node-3:
    <<: *node
    hostname: node-3
    command: up --cluster /keys/cluster.json --address node-3
    volumes: [node-3:/var/lib/tidelog, "keys:/keys:ro"]
    ports:
      - 127.0.0.1:${TIDELOG_HTTPS_PORT_3:-7443}:7443
      - ${TIDELOG_SERVICE_ADDRESS:-127.0.0.1}:${TIDELOG_SERVICE_PORT_3:-30083}:30080

volumes:
  # The cluster file: the credentials, and the certificate authority with its key.
  keys:
  # Each node's home, with its copy of the log.
  node-1:
  node-2:
  node-3:
