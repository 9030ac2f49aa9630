# One image for NATS and every service.
ARG BASE=debian:13-slim

FROM $BASE AS system
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates haproxy nats-server procps python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home tidelog \
    && install --directory --owner tidelog --group tidelog --mode 0700 \
        /var/lib/tidelog /var/lib/tidelog/nats /var/lib/tidelog/agent

FROM system AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3-venv \
    && python3 -m venv /opt/pip \
    && python3 -m venv --without-pip /opt/tidelog
ENV PIP_PYTHON=/opt/tidelog/bin/python PIP_NO_CACHE_DIR=1
WORKDIR /source
# The dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml requirements.lock ./
RUN python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >wanted \
    && /opt/pip/bin/pip install --constraint requirements.lock --requirement wanted \
    && PIP_PYTHON= /opt/pip/bin/pip install --constraint requirements.lock hatchling
COPY . .
RUN /opt/pip/bin/hatchling build --target wheel && /opt/pip/bin/pip install --no-deps dist/*.whl
# Debian 13's nats-server has known flaws. As under `tidelog up`, apt fetches a newer one if it can.
# It stays off the PATH, as a cluster's node that Tidelog 0.1.0 started must find Debian 13's.
RUN TIDELOG_CACHE=/opt/tidelog/cache /opt/tidelog/bin/python -P \
    -c 'from tidelog.local.programs import lookup; lookup.find_nats_server()'

FROM system
COPY --from=build /opt/tidelog /opt/tidelog
COPY examples /opt/tidelog/examples
RUN chmod -R a+rX /opt/tidelog/examples && ln -s /opt/tidelog/bin/tidelog /usr/local/bin/
ENV TIDELOG_HOME=/var/lib/tidelog TIDELOG_CACHE=/opt/tidelog/cache
USER 10001
WORKDIR /home/tidelog
# A pod outlives the process that started it, so something must reap it.
ENTRYPOINT ["tini", "--", "tidelog"]
CMD ["--help"]
