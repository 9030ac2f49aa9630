"""Reads Compose projects whose files are in memory, in the folder /home/shop."""

import errno

from tidelog.shared.dialects.compose.nodes import Client
from tidelog.shared.dialects.compose.reader import read_compose
from tidelog.shared.dialects.reader import ManifestFile
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.config.resources import SettingsSpec

SHOP = """\
x-app: &app
  build: {context: ., args: [VERSION=1]}
  env_file: .env
services:
  web:
    <<: *app
    command: serve --key ${KEY}
    ports: ["8080:8000", "127.0.0.1:9000:9000"]
    depends_on: {migrate: {condition: service_completed_successfully}}
    volumes: [./static:/static:ro, {type: tmpfs, target: /tmp}]
    networks: {default: {aliases: [site]}}
    deploy: {resources: {limits: {cpus: "0.5", memory: 64m}}}
    x-tidelog:
      hosts: [shop.example.com, example.com/api]
      canary: 25%
      autoscale: {min: 2, max: 10, cpu: 60%, requests: 50}
  migrate:
    <<: *app
    depends_on: {db: {condition: service_healthy}}
  nightly:
    extends: migrate
    profiles: [cron]
    x-tidelog: {schedule: "0 3 * * *"}
  db:
    image: postgres:${PG:-17}
    user: "70:70"
    environment: {POSTGRES_PASSWORD: "${PASSWORD}", TZ: UTC}
    healthcheck: {test: [CMD, check, "${PASSWORD}"], interval: 1m30s}
    labels: [team=data, "owner=${KEY}"]
    secrets: [token]
    volumes: ["db_data:/var/lib/postgresql/data"]
volumes: {db_data: }
secrets: {token: {environment: KEY}}
"""
DOTENV = "KEY=hush-key\nPASSWORD='hush pass'\n"


def read(*texts, files=None, environment=None, settings=None):
    def data(text):
        return text if isinstance(text, bytes) else text.encode()

    disk = {f"/home/shop/{name}": data(text) for name, text in (files or {}).items()}

    def read_file(path):
        if path not in disk:
            raise OSError(errno.ENOENT, "No such file or directory")
        return disk[path]

    names = ("compose.yaml", "override.yaml")
    return read_compose(
        [ManifestFile(name, data(text)) for name, text in zip(names, texts, strict=False)],
        Client("/home/shop", environment or {}, read_file, disk.__contains__),
        settings=settings or SettingsSpec(),
    )


def manifests(app):
    assert app.manifests.errors == []
    return {f"{each.kind}/{each.name}": to_manifest(each) for each in app.manifests.documents}


def secrets(app):
    assert app.manifests.errors == []
    return {app.manifests.documents[i].name: values for i, values in app.manifests.secrets.items()}


def container(app, name="web"):
    return manifests(app)[f"Deployment/{name}"]["spec"]["template"]["spec"]["containers"][0]


def web(fields, rest=""):
    """A file with one service, whose `fields` are on line 4."""
    return f"services:\n  web:\n    image: app\n    {fields}\n{rest}"
