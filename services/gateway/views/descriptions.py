"""A resource as a page of `describe`."""

from collections.abc import Sequence

from tidelog.services.gateway.views.kinds.table import view_of
from tidelog.services.gateway.views.outdated_config import outdated_messages
from tidelog.services.gateway.views.page import Page, date, field, optional, pairs, section, table
from tidelog.services.gateway.views.pins import pinned_lines
from tidelog.services.replay.activities import Activity
from tidelog.services.replay.records import Note
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import age, timestamp
from tidelog.shared.model.world import World


def as_page(world: World, resource: Resource, now: Instant) -> Page:
    view = view_of(world, resource, now)
    return [
        field("Name", resource.name),
        *optional("Namespace", resource.namespace),
        field("CreationTimestamp", date(resource.created)),
        *pairs("Labels", view.labels(resource)),
        *pairs("Annotations", view.annotations(), ": "),
        *optional("Controlled By", resource.owner),
        *(field("Fault", fault) for fault in resource.faults),
        *(field("Outdated", f"{each}.") for each in outdated_messages(world, resource)),
        *pinned_lines(resource),
        *view.page(),
    ]


def event_lines(resource: Resource, notes: Sequence[Note], now: Instant) -> Page:
    rows = (
        (
            "Warning" if note.warning else "Normal",
            note.type,
            age(now - note.time),
            note.service,
            note.message if note.resource == resource.ref else f"{note.resource}: {note.message}",
        )
        for note in notes
    )
    return table("Events", ("Type", "Reason", "Age", "From", "Message"), rows)


def activity_lines(activities: Sequence[Activity]) -> Page:
    lines: Page = []
    for activity in activities:
        what = f"{activity.action} {activity.pod}".strip()
        lines.append([f"{activity.time}  {what}: {activity.status}"])
        lines += ([f"  {sentence}"] for sentence in activity.cause)
    return section("Activities", lines)


def history_lines(changes: Sequence[Note]) -> Page:
    rows = ((timestamp(note.time), note.message) for note in changes)
    return table("History", ("Time", "Change"), rows)
