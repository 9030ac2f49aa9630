ARG BASE
FROM $BASE
RUN mkdir /etc/postgresql-common \
 && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
 && apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o Dpkg::Options::=--force-confold -o Dpkg::Options::=--force-unsafe-io \
    postgresql redis-server python3-psycopg python3-psycopg-pool python3-redis \
 && ln -s /usr/lib/postgresql/*/bin /opt/postgresql \
 && install -d -o postgres /data
ENV PATH=/opt/postgresql:$PATH PGDATA=/data PGUSER=postgres
USER postgres
# The database is part of the image, so a new claim is seeded with it.
RUN initdb --auth=trust --no-sync \
 && echo 'host all all all trust' >>/data/pg_hba.conf \
 && echo "listen_addresses = '*'" >>/data/postgresql.conf \
 && echo 'CREATE TABLE orders (id text PRIMARY KEY)' | postgres --single postgres
COPY app.py /
