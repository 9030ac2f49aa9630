"""DescribeAlarmHistory, from the gateway's index of recent events."""

import json
from datetime import datetime
from typing import Literal

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.alarms import AlarmType, state_reason, type_of
from tidelog.services.gateway.aws.documents import aws_name
from tidelog.services.gateway.aws.pagination import Paged, SortKey
from tidelog.services.gateway.aws.parameters import Name, as_instant, as_time, truncate
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.replay.records import Note, Reader
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.common.arns import local_name
from tidelog.shared.model.events.alarms import ActionFailed, ActionFired, AlarmChanged
from tidelog.shared.model.events.registry import Created, Deleted, Updated
from tidelog.shared.model.events.webhooks import WebhookDelivered, WebhookFailed

ItemType = Literal["ConfigurationUpdate", "StateUpdate", "Action"]
_EVENTS: dict[ItemType, tuple[type, ...]] = {
    "ConfigurationUpdate": (Created, Updated, Deleted),
    "StateUpdate": (AlarmChanged,),
    "Action": (ActionFired, ActionFailed, WebhookDelivered, WebhookFailed),
}
_ITEM_TYPES = {event.__name__: kind for kind, events in _EVENTS.items() for event in events}


class DescribeAlarmHistory(Paged, kw_only=True):
    alarm_name: Name | None = None
    alarm_types: tuple[AlarmType, ...] = ()
    history_item_type: ItemType | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    scan_by: Literal["TimestampDescending", "TimestampAscending"] = "TimestampDescending"


async def describe_alarm_history(account: Account, given: DescribeAlarmHistory) -> Data:
    history, name = account.state.history, given.alarm_name and local_name(given.alarm_name)
    since = as_instant(given.start_date) if given.start_date else 0
    until = as_instant(given.end_date) if given.end_date else float("inf")
    alarms = {
        alarm.uid: alarm
        for alarm in (*account.world.all(BaseAlarm), *history.gone.values())
        if isinstance(alarm, BaseAlarm)
        and alarm.namespace == account.namespace
        and name in {None, alarm.name}
        and type_of(alarm.kind) in (given.alarm_types or ("MetricAlarm",))
    }
    notes = {
        note
        for uid in alarms
        for note in (*history.events(uid), *history.activities(uid))
        if note.resource.uid == uid
        and note.type in _ITEM_TYPES
        and given.history_item_type in {None, _ITEM_TYPES[note.type]}
        and since <= note.time <= until
    }

    def sort_key(note: Note) -> SortKey:
        sign = 1 if given.scan_by == "TimestampAscending" else -1
        return "", sign * note.id.position, sign * note.id.index

    page, token = given.page(notes, sort_key)
    reader = Reader(account.state.backend.log)
    items = [await _item(reader, alarms[note.resource.uid], note) for note in page]
    return {"AlarmHistoryItems": items, "NextToken": token}


async def _item(reader: Reader, alarm: BaseAlarm, note: Note) -> Data:
    summary, data = note.message, Data(type=note.type, position=note.id.position)
    if note.type == AlarmChanged.__name__:
        event = (await reader.event(note.id)).event
        assert isinstance(event, AlarmChanged)
        summary = f"Alarm updated from {event.old} to {event.new}"
        data["oldState"] = {"stateValue": event.old}
        data["newState"] = {"stateValue": event.new, "stateReason": state_reason(event.evaluation)}
    return {
        "AlarmName": aws_name(alarm),
        "AlarmType": type_of(alarm.kind),
        "Timestamp": as_time(note.time),
        "HistoryItemType": _ITEM_TYPES[note.type],
        "HistorySummary": truncate(summary, 255),
        "HistoryData": json.dumps({"version": "1.0", **data}),
    }
