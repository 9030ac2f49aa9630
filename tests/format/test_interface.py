"""Whatever a release offered to scripts and programs is still offered."""

import json
import lzma

import click
import pytest

from tests.format.interface import FOLDER, breaks, declared, fields, printed
from tidelog.cli import load_verb
from tidelog.services.gateway.aws.operations import SERVICES
from tidelog.services.gateway.routes import table


@pytest.fixture(
    params=sorted(FOLDER.iterdir()), ids=lambda file: file.name.removesuffix(".json.xz")
)
def release(request):
    return json.loads(lzma.decompress(request.param.read_bytes()))


def test_every_command_flag_route_parameter_and_aws_operation_of_a_release_stays(release):
    assert breaks(set(release["declared"]), declared()) == []


@pytest.mark.long
def test_a_releases_commands_give_the_same_exit_status_and_json_fields(release):
    found = [breaks(set(lines), printed(command)) for command, lines in release["printed"].items()]
    assert [line for lines in found for line in lines] == []


def test_what_is_removed_changed_or_newly_required_is_a_break(release, monkeypatch):
    before, verb = set(release["declared"]), load_verb("drain")
    params = [each for each in verb.params if each.name != "timeout"]
    added = [click.Option(["--timeout"], default="1s"), click.Option(["--why"], required=True)]
    monkeypatch.setattr(verb, "params", [*params, *added])
    monkeypatch.setattr(table, "ROUTES", [r for r in table.ROUTES if r.path != "/api/v1/scale"])
    monkeypatch.delitem(SERVICES["autoscaling"].operations, "SetDesiredCapacity")
    assert set(breaks(before, declared())) >= {
        "lost: tidelog drain --timeout: default 5m",
        "new: tidelog drain! needs --why",
        "lost: POST /api/v1/scale query replicas",
        "lost: aws autoscaling SetDesiredCapacity.HonorCooldown",
    }


def test_a_json_field_may_be_added_but_not_removed_or_given_another_type():
    def broken(now):
        return breaks(set(fields({"items": [{"size": 1}]}, "")), set(fields({"items": [now]}, "")))

    assert not broken({"size": 2.5, "zone": "a"})
    assert broken({"size": "1"})
    assert broken({"count": 1})
