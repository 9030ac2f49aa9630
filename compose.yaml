# NATS, and a container for each service. See docs/start.md and docs/compose.md.

x-container: &container
  image: ${TIDELOG_IMAGE:-tidelog:local}
  # It is built here, by the nats service. A registry's image of that name is somebody else's.
  pull_policy: never
  # The first container to start keeps this in the home volume, as the name of the agent's host.
  hostname: compose
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}
  environment: &environment
    # A port is the same inside and outside, so what `tidelog env` prints works on the host.
    TIDELOG_NATS_PORT: ${TIDELOG_NATS_PORT:-4222}
    TIDELOG_API_PORT: ${TIDELOG_API_PORT:-7420}
    TIDELOG_NATS_URL: nats://nats:${TIDELOG_NATS_PORT:-4222}
    TIDELOG_LISTEN: 0.0.0.0
    TIDELOG_READY_FILE: /tmp/ready
  volumes:
    - home:/var/lib/tidelog

x-healthcheck: &healthcheck
  interval: ${TIDELOG_HEALTH_INTERVAL:-5s}
  timeout: 5s
  start_period: 60s

x-service: &service
  <<: *container
  depends_on: [nats]
  healthcheck:
    <<: *healthcheck
    test: find /tmp/ready -newermt '5 seconds ago' | grep -q .

x-healthy: &healthy {condition: service_healthy}

services:
  nats:
    <<: *container
    build:
      context: .
      args:
        BASE: ${TIDELOG_BASE_IMAGE:-debian:13-slim}
    command: run nats
    ports:
      - 127.0.0.1:${TIDELOG_NATS_PORT:-4222}:${TIDELOG_NATS_PORT:-4222}
    volumes:
      - home:/var/lib/tidelog
      - log:/var/lib/tidelog/nats
    healthcheck:
      <<: *healthcheck
      test: [CMD, bash, -c, "read -t 3 </dev/tcp/127.0.0.1/$$TIDELOG_NATS_PORT"]

  registry: {<<: *service, command: run registry}
  metrics: {<<: *service, command: run metrics}
  alarms: {<<: *service, command: run alarms}
  policy: {<<: *service, command: run policy}
  rollout-controller: {<<: *service, command: run rollout-controller}
  group-manager: {<<: *service, command: run group-manager}

  agent:
    <<: *service
    # Process pods live in this container, so it must outlast the agent's own process.
    command: run --supervise agent
    environment:
      <<: *environment
      # The other containers reach its pods by this name.
      TIDELOG_ADDRESS: agent
      # Shown as the reason of a pod that has an image and cannot be placed.
      TIDELOG_DOCKER_ADVICE: add compose.docker.yaml to give the agent Docker's socket
    volumes:
      - home:/var/lib/tidelog
      - agent:/var/lib/tidelog/agent

  router:
    <<: *service
    command: run router
    environment:
      <<: *environment
      TIDELOG_ADDRESS: haproxy
      TIDELOG_ACME: ${TIDELOG_ACME:-}
      TIDELOG_ACME_EMAIL: ${TIDELOG_ACME_EMAIL:-}
      TIDELOG_ACME_LOOPBACK_ONLY: ${TIDELOG_ACME_LOOPBACK_ONLY:-}
      TIDELOG_SERVICE_PORTS: ${TIDELOG_SERVICE_PORTS:-30000-30019}

  # Nothing depends on it, so it keeps serving while any other container is replaced.
  haproxy:
    <<: *service
    command: run haproxy
    ports:
      - ${TIDELOG_SERVICE_ADDRESS:-127.0.0.1}:${TIDELOG_SERVICE_PORTS:-30000-30019}:${TIDELOG_SERVICE_PORTS:-30000-30019}

  gateway:
    <<: *service
    command: run gateway
    ports:
      - 127.0.0.1:${TIDELOG_API_PORT:-7420}:${TIDELOG_API_PORT:-7420}

  # It starts last, so `up --detach` returns once Tidelog is ready. It then sleeps, since
  # `up --wait` takes a container that exits for a failure.
  welcome:
    <<: *container
    restart: "no"
    depends_on:
      nats: *healthy
      registry: *healthy
      metrics: *healthy
      alarms: *healthy
      policy: *healthy
      rollout-controller: *healthy
      group-manager: *healthy
      agent: *healthy
      router: *healthy
      gateway: *healthy
    entrypoint:
      - bash
      - -c
      - |
        trap exit TERM INT
        cat <<END
        Tidelog is ready at http://127.0.0.1:$$TIDELOG_API_PORT. Next, in another terminal:
          docker compose exec -T gateway tidelog apply -f - <examples/queue-workers.yaml
          docker compose exec gateway tidelog publish QueueDepth 91 --metric-namespace shop
          docker compose exec gateway tidelog why asg/workers
        Or watch that group follow a wave of load:
          docker compose --profile demo up --detach
          docker compose exec gateway tidelog log --follow
        END
        eval "$$(tidelog env | sed '/API/s/127.0.0.1/gateway/')"
        tidelog dashboard | sed 's|//gateway:|//127.0.0.1:|'
        echo "For another: docker compose exec gateway tidelog dashboard"
        sleep infinity & wait

  # A group that follows ten minutes of made-up load.
  demo:
    <<: *container
    profiles: [demo]
    restart: "no"
    depends_on: [welcome]
    entrypoint:
      - tini
      - --
      - bash
      - -ec
      - |
        eval "$$(tidelog env | sed '/API/s/127.0.0.1/gateway/; s/127.0.0.1/nats/')"
        cd /opt/tidelog
        tidelog apply -f examples/queue-workers.yaml
        exec bin/python examples/queue_wave.py

volumes:
  # Credentials, and the host's name.
  home:
  # The event log, metric history and secrets.
  log:
  # Pods' records, logs and volumes.
  agent:
