# Lets pods with an `image` run, as containers beside Tidelog's own:
#
#   docker compose -f compose.yaml -f compose.docker.yaml up
#
# Whoever can use Docker's socket is root on its machine. With this file, that is anyone who can
# apply a manifest, and every process pod. `docker compose down` leaves Docker pods running.

services:
  agent:
    volumes:
      - ${TIDELOG_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    # The socket's group differs between machines, so it starts as root only to join that group.
    user: root
    cap_add: [SETUID, SETGID]
    environment:
      HOME: /home/tidelog
      TIDELOG_DOCKER_ADVICE: the socket that compose.docker.yaml mounts does not answer
    working_dir: /
    entrypoint:
      - sh
      - -c
      - >-
        exec setpriv --reuid tidelog --regid tidelog --groups "$$(stat -c %g /var/run/docker.sock)"
        tini -- tidelog "$$@"
      - entrypoint
