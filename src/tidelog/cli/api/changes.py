"""Sending commands that change resources, and printing their results."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tidelog.cli.client import FILES, Body, Client, Json, Query, Refusal
from tidelog.cli.terminal import print_data, say, warn


def upload(files: Iterable[tuple[str, bytes]], parameters: dict[str, str] | None = None) -> Body:
    listed = [{"name": name, "data": b64encode(data).decode()} for name, data in files]
    return Body.of({"files": listed, "parameters": parameters or {}}, FILES)


def upload_paths(paths: Iterable[str], parameters: dict[str, str] | None = None) -> Body:
    from tidelog.cli.input_files import read_files

    return upload(((file.name, file.data) for file in read_files(paths)), parameters)


@contextmanager
def all_or_nothing(sentence: str) -> Iterator[None]:
    """Add `sentence` ("Nothing was applied.") to an error, unless the outcome is unknown."""
    try:
        yield
    except Refusal as refusal:
        refusal.errors = [error.removesuffix(" Nothing was changed.") for error in refusal.errors]
        if "may still take effect" not in refusal.message:
            refusal.conclude(sentence)
        raise


def print_results(answer: Json, output: str | None, suffix: str = "") -> None:
    warn(answer["warnings"])
    print_result_lines(answer, output, suffix)


def print_result_lines(answer: Json, output: str | None, suffix: str = "") -> None:
    if output == "json":
        print_data(answer, output)
        return
    for result in answer["results"]:
        name = f"{result['kind'].lower()}/{result['name']}"
        remark = f" ({result['note']})" if "note" in result else ""
        say(name if output == "name" else f"{name} {result['result']}{suffix}{remark}")


def command_each(
    route: str, resources: Iterable[str], query: Query, output: str | None, body: Body | None = None
) -> None:
    """Send one command per resource. If one fails, the earlier results are still printed."""
    client = Client()
    total: Json = {"results": [], "warnings": []}
    try:
        for resource in resources:
            answer = client.command(route, {**query, "resource": resource}, body)
            total = answer | {key: total[key] + answer[key] for key in ("results", "warnings")}
    finally:
        if total["results"]:
            print_results(total, output, " (dry run)" if query.get("dryRun") else "")
