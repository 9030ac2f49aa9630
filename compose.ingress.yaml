# Publishes the ports on which Ingresses are served, by default 80 and 443 of loopback:
#
#   TIDELOG_INGRESS_ADDRESS=0.0.0.0 docker compose -f compose.yaml -f compose.ingress.yaml up
#
# It is a file of its own because Compose fails if another program has one of these ports.

x-ingress: &ingress
  environment:
    TIDELOG_INGRESS_ADDRESS: ${TIDELOG_INGRESS_ADDRESS:-127.0.0.1}
    TIDELOG_HTTP_PORT: ${TIDELOG_HTTP_PORT:-80}
    TIDELOG_HTTPS_PORT: ${TIDELOG_HTTPS_PORT:-443}

services:
  agent: *ingress
  router: *ingress
  haproxy:
    ports:
      - ${TIDELOG_INGRESS_ADDRESS:-127.0.0.1}:${TIDELOG_HTTP_PORT:-80}:18080
      - ${TIDELOG_INGRESS_ADDRESS:-127.0.0.1}:${TIDELOG_HTTPS_PORT:-443}:18443
