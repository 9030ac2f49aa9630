"""CronJob, of batch/v1."""

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.job import name_of_at_most
from tidelog.shared.manifests.kinds.scheduled_action import checked_cron, time_zone
from tidelog.shared.manifests.metadata import SpecBody
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.manifests.values import integer, text
from tidelog.shared.model.common import cron
from tidelog.shared.model.common.formatting import parse_duration
from tidelog.shared.model.workloads.cron_job import CronJobSpec


class CronJob(SpecBody):
    spec: CronJobSpec


cron_job_name = name_of_at_most(52, "which leaves no room for the time in its Jobs' names")


def _as_steps(schedule: str) -> str:
    """`@every` as five fields, if its interval divides an hour or a day evenly. Else empty."""
    word, _, interval = schedule.partition(" ")
    minutes = (parse_duration(interval) or 0) / 60 if word == "@every" else 0
    if minutes in {1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30}:
        return f"*/{minutes:g} * * * *"
    if minutes / 60 in {1, 2, 3, 4, 6, 8, 12}:
        return f"0 */{minutes / 60:g} * * *"
    return cron.MACROS["@daily"] if minutes == 24 * 60 else ""


def _schedule(at: Place) -> str:
    schedule = " ".join(text(at).split())
    if "TZ=" in schedule:
        raise ValueError("cannot hold a time zone. Move it to the field timeZone")
    if steps := _as_steps(schedule):
        at.warn(f"becomes {steps!r}, which follows the clock. Write that to silence this")
        return steps
    if schedule.startswith("@") and schedule not in cron.MACROS:
        raise ValueError(
            f"{quote(schedule)} is not supported. Write five fields, such as '*/5 * * * *', "
            f"or one of {', '.join(cron.MACROS)}"
        )
    checked_cron(cron.from_kubernetes(schedule), at)
    return schedule


rules(
    CronJobSpec,
    {"schedule": _schedule, "timeZone": time_zone, "startingDeadlineSeconds": integer(1)},
)
