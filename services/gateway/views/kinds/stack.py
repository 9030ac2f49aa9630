"""Stack."""

import re
from collections.abc import Iterator

from tidelog.services.gateway.views.kinds.release import ReleaseView, summary
from tidelog.services.gateway.views.kinds.service import service_status
from tidelog.services.gateway.views.page import Page, field, optional, pairs, table
from tidelog.services.gateway.views.release_progress import release_message
from tidelog.services.gateway.views.view import Cells, Finding, Json, View, without_blanks
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.stack import LIVE, Member, Stack
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.releases.history import last_good, releases_of

_MAX_CELL_WIDTH = 120


class StackView(View[Stack]):
    def status(self) -> Json:
        world, stack = self.world, self.resource
        gone = [f"{m.kind}/{m.name}" for m in stack.spec.resources if not _exists(world, stack, m)]
        releases = releases_of(world, stack)
        good = last_good(releases)
        return {"outputs": outputs(world, stack)} | without_blanks(
            {
                "missingResources": gone,
                "currentRelease": good and good.number,
                "latestRelease": releases[-1].number if releases else None,
            }
        )

    def row(self) -> tuple[Cells, Cells]:
        world, stack = self.world, self.resource
        spec = stack.spec
        existing = sum(_exists(world, stack, member) for member in spec.resources)
        values = " ".join(f"{name}={value}" for name, value in outputs(world, stack).items())
        return {
            "FORMAT": spec.format,
            "RESOURCES": f"{existing}/{len(spec.resources)}",
            "SKIPPED": len(spec.skipped),
            "OUTPUTS": _truncate(values),
        }, {"DESCRIPTION": _truncate(spec.description)}

    def page(self) -> Page:
        world, stack = self.world, self.resource
        spec, values = stack.spec, outputs(world, stack)
        shown = (
            (name, values.get(name, f"<none: {output.message}>"), output.export)
            for name, output in spec.outputs.items()
        )
        members = (
            (f"{member.kind}/{member.name}", _member_note(world, stack, member))
            for member in spec.resources
        )
        releases = [
            (each.number, timestamp(each.created), each.spec.who, each.phase, _message(world, each))
            for each in releases_of(world, stack)
        ]
        titles = ("Number", "Time", "Who", "Outcome", "Message")
        return [
            field("Format", spec.format),
            *optional("Description", " ".join(spec.description.split())),
            *pairs("Parameters", spec.parameters),
            *table("Outputs", ("Name", "Value", "Export"), shown),
            *table("Resources", ("Name", "Note"), members),
            *table("Skipped", ("Name", "Reason"), spec.skipped.items()),
            *(table("Releases", titles, releases) if releases else ()),
        ]

    def why_not(self, history: History) -> Iterator[Finding]:
        for latest in releases_of(self.world, self.resource)[-1:]:
            yield from ReleaseView(self.world, latest, self.now).why_not(history)


def _message(world: World, release: Release) -> str:
    return summary(release) if release.phase == "Succeeded" else release_message(world, release)


def outputs(world: World, stack: Stack) -> dict[str, str]:
    """The outputs that have a value, with current addresses and sizes filled in."""

    def address(match: re.Match[str]) -> str:
        named = Target(match[1], match[2])
        if group := world.find(Workload, stack.namespace, named):
            return str(group.size.desired)
        service = world.find(Service, stack.namespace, named)
        return service_status(world, service).get("address", "<pending>") if service else match[0]

    given = stack.spec.outputs.items()
    return {name: LIVE.sub(address, each.value) for name, each in given if each.value is not None}


def _truncate(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_CELL_WIDTH else f"{line[: _MAX_CELL_WIDTH - 3]}..."


def _exists(world: World, stack: Stack, member: Member) -> bool:
    named = world.named(Resource, member.kind, stack.namespace, member.name)
    return any(resource.spec.name_scope == member.target for resource in named)


def _member_note(world: World, stack: Stack, member: Member) -> str:
    if not _exists(world, stack, member):
        return "gone, until the stack is applied again"
    return "stays if the stack is deleted" if member.retained else ""
