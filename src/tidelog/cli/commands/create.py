"""Each subcommand builds a manifest and applies it, unless the resource already exists."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import all_or_nothing, print_results, upload, upload_paths
from tidelog.cli.client import Client, Json, Refusal
from tidelog.cli.env_file import read_env_file
from tidelog.cli.overloading import Form, Overloaded, has_filename_option
from tidelog.cli.terminal import Failure, print_data, warn
from tidelog.shared.certificates import read_key_pair

_MAX_BYTES = 2**20
_SOURCE = "command"
_DOCKER_HUB = "https://index.docker.io/v1/"
_DOCKER_KEY = ".dockerconfigjson"


@click.command(cls=options.Verb)
@options.files(required=True)
@options.dry_run
@options.ignored("--record", "--validate", "--save-config")
@options.namespace_unless_named
@options.results
def _from_files(
    *, paths: tuple[str, ...], dry_run: bool, namespace: str | None, output: str | None
) -> None:
    """Create resources from manifests. If one of them exists, nothing is created."""
    query = {"namespace": namespace, "dryRun": dry_run, "onlyCreate": True}
    with all_or_nothing("Nothing was created."):
        answer = Client().command("apply", query, upload_paths(paths))
    print_results(answer, output, " (dry run)" if dry_run else "")


class _Kinds(Overloaded, click.Group):
    command_class = options.Verb

    def other_form(self, args: list[str]) -> Form | None:
        if has_filename_option(args) and args[0].startswith("-"):
            return Form(_from_files, args)
        return None

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(
            ctx, {"cm": "configmap", "ns": "namespace"}.get(cmd_name, cmd_name)
        )


@click.group(cls=_Kinds)
def create() -> None:
    """Create a Secret, a ConfigMap, a Namespace or a Job.

    `create -f FILE` applies manifests, unless one of their resources exists.

    With `--dry-run -o yaml` it only prints the manifest, including secret values. Pipe that to
    `tidelog apply -f -` to update an existing resource.
    """


def _sources(command: options.F) -> options.F:
    for name, metavar, summary in (
        ("--from-literal", "KEY=VALUE", "A key and its value. May be repeated."),
        ("--from-file", "[KEY=]PATH", "A file or a directory. Keys default to the file names."),
        ("--from-env-file", "PATH", "A file of KEY=VALUE lines, or - for standard input."),
    ):
        kind = click.STRING if name == "--from-literal" else click.Path(readable=False)
        command = click.option(name, multiple=True, type=kind, metavar=metavar, help=summary)(
            command
        )
    return command


_output = options.output("json", "yaml", "name")


@create.command()
@click.argument("words", nargs=-1, metavar="[generic|docker-registry|tls] NAME")
@_sources
@click.option("--type", "secret_type", help="The Secret's type.  [default: Opaque]")
@click.option("--docker-server", default=_DOCKER_HUB, help="The registry.  [default: Docker Hub]")
@click.option("--docker-username", help="User name for the registry.")
@click.option("--docker-password", help="Password for the registry.")
@click.option("--docker-email", help="Email address for the registry.")
@click.option("--cert", type=click.Path(readable=False), help="A certificate chain, in PEM.")
@click.option("--key", type=click.Path(readable=False), help="Its private key, in PEM.")
@options.dry_run
@options.namespace_unless_named
@_output
def secret(words: tuple[str, ...], secret_type: str | None, **given: Any) -> None:
    """Create a Secret.

    Its values are never written to the event log.

    \b
    Examples:
      tidelog create secret generic db --from-literal password=s3cret
      tidelog create secret generic app --from-env-file .env
      tidelog create secret docker-registry login --from-file .dockerconfigjson
      tidelog create secret tls shop --cert fullchain.pem --key key.pem
    """
    form = words[0] if words and words[0] in {"generic", "docker-registry", "tls"} else ""
    name, values = _name(words[1:] if form else words), _values(given)
    login = {key: given[f"docker_{key}"] for key in ("username", "password", "email")}
    if form == "docker-registry":
        secret_type = "kubernetes.io/dockerconfigjson"  # noqa: S105
        if _DOCKER_KEY not in values or any(login.values()):
            values[_DOCKER_KEY] = _docker_config(given["docker_server"], login)
    elif any(login.values()):
        raise click.UsageError("The --docker options go with `create secret docker-registry`.")
    if form == "tls":
        secret_type = "kubernetes.io/tls"  # noqa: S105
        values |= _key_pair(name, given["cert"], given["key"])
    elif given["cert"] or given["key"]:
        raise click.UsageError("--cert and --key go with `create secret tls`.")
    data = {key: b64encode(value).decode() for key, value in values.items()}
    _create("Secret", name, {"type": secret_type or "Opaque", "data": data}, given)


@create.command()
@click.argument("words", nargs=-1, metavar="NAME")
@_sources
@options.dry_run
@options.namespace_unless_named
@_output
def configmap(words: tuple[str, ...], **given: Any) -> None:
    """Create a ConfigMap.

    \b
    Example:
      tidelog create configmap web --from-literal MODE=fast --from-file nginx.conf
    """
    name = _name(words)
    body: dict[str, dict[str, str]] = {}
    for key, value in _values(given).items():
        try:
            text = value.decode()
        except UnicodeDecodeError:
            text = None
        if text is None or "\0" in text:
            body.setdefault("binaryData", {})[key] = b64encode(value).decode()
        else:
            body.setdefault("data", {})[key] = text
    _create("ConfigMap", name, body, given)


@create.command()
@click.argument("words", nargs=-1, metavar="NAME")
@options.dry_run
@_output
def namespace(words: tuple[str, ...], **given: Any) -> None:
    """Create a Namespace.

    Applying a resource to a new namespace also creates it.
    """
    _create("Namespace", _name(words), {}, given)


@create.command()
@click.argument("words", nargs=-1, metavar="NAME")
@click.option("--from", "source", required=True, metavar="cronjob/NAME", help="The CronJob to run.")
@options.dry_run
@options.namespace_unless_named
@_output
def job(words: tuple[str, ...], source: str, **given: Any) -> None:
    """Run a CronJob now, as a Job of its own.

    \b
    Example:
      tidelog create job backup-now --from=cronjob/backup
    """
    name, query = _name(words), {"resource": source, "namespace": given["namespace"]}
    found = Client().get("resources", query)["items"] if "/" in source else []
    if [each["kind"] for each in found] != ["CronJob"]:
        raise click.UsageError("--from takes a CronJob. Write --from=cronjob/NAME.")
    template = found[0]["spec"]["jobTemplate"]
    metadata = template.get("metadata", {})
    metadata["annotations"] = metadata.get("annotations", {}) | {
        "cronjob.kubernetes.io/instantiate": "manual",
        "tidelog.io/from-cronjob": found[0]["metadata"]["name"],
    }
    body = {"apiVersion": "batch/v1", "metadata": metadata, "spec": template["spec"]}
    _create("Job", name, body, given)


def _name(words: tuple[str, ...]) -> str:
    # click's own error would print the extra argument, which may be part of an unquoted secret.
    if len(words) != 1 or "=" in words[0] or not words[0].isprintable():
        raise click.UsageError("Give one NAME. A value goes after --from-literal, in quotes.")
    return words[0]


def _values(given: Json) -> dict[str, bytes]:
    values: dict[str, bytes] = {}
    for key, value in _entries(given):
        if key in values:
            raise Failure(f"the key {key!r} is given twice.")
        values[key] = value
    return values


def _entries(given: Json) -> Iterator[tuple[str, bytes]]:
    for key, text in arguments.pairs(given["from_literal"], "--from-literal").items():
        yield key, os.fsencode(text)
    for source in given["from_file"]:
        key, _, path = source.partition("=") if "=" in source else ("", "", source)
        if not key and path and Path(path).is_dir():
            files = sorted(file for file in Path(path).iterdir() if file.is_file())
            yield from ((file.name, _read(str(file))) for file in files)
        else:
            yield key or Path(path).name, _read(path)
    for path in given["from_env_file"]:
        found, warnings = read_env_file(path, _read(path))
        warn(warnings)
        yield from ((key, text.encode(errors="surrogateescape")) for key, text in found.items())


def _read(path: str) -> bytes:
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise Failure(f"cannot read {path!r}: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise Failure(f"{path!r} is over the limit of 1 MiB.")
    return data


def _key_pair(name: str, certificate_path: str | None, key_path: str | None) -> dict[str, bytes]:
    if not certificate_path or not key_path:
        raise click.UsageError("Give --cert and --key, each the path of a PEM file.")
    certificate, key = _read(certificate_path), _read(key_path)
    try:
        read_key_pair(certificate, key)
    except ValueError as error:
        files = f"{certificate_path!r} and {key_path!r}"
        raise Failure(f"Secret/{name} was not created from {files}: {error}.") from None
    return {"tls.crt": certificate, "tls.key": key}


def _docker_config(server: str, login: Json) -> bytes:
    if not login["username"] or not login["password"]:
        raise click.UsageError(
            f"Give --docker-username and --docker-password, or --from-file {_DOCKER_KEY}=PATH."
        )
    auth = b64encode(os.fsencode(f"{login['username']}:{login['password']}")).decode()
    entry = {key: value for key, value in login.items() if value} | {"auth": auth}
    return json.dumps({"auths": {server: entry}}).encode()


def _create(kind: str, name: str, body: Json, given: Json) -> None:
    where, dry_run, output = given.get("namespace"), given["dry_run"], given["output"]
    named, _ = options.split_namespace(where)
    metadata = {"name": name} | ({"namespace": named} if named else {})
    manifest = {"apiVersion": "v1", "kind": kind, "metadata": {}, **body}
    manifest["metadata"] = metadata | manifest["metadata"]
    if dry_run and output in {"json", "yaml"}:
        print_data(manifest, output)
        return
    client, files = Client(), upload([(_SOURCE, json.dumps(manifest).encode())])
    try:
        with all_or_nothing("Nothing was created."):
            query = {"namespace": where, "onlyCreate": True, "dryRun": dry_run}
            answer = client.command("apply", query, files)
    except Refusal as refusal:
        # The manifest was generated, so remove its line numbers from the errors.
        lines = re.compile(rf"^{_SOURCE}(:\d+)?: | on this line")
        refusal.errors = [lines.sub("", error) for error in refusal.errors]
        raise
    if output in {"json", "yaml"}:
        query = {"resource": f"{kind}/{name}", "namespace": where}
        print_data(client.get("resources", query)["items"][0], output)
    else:
        print_results(answer, output, " (dry run)" if dry_run else "")
