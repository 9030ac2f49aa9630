"""What `tidelog top` shows: the latest CPU and memory of a host and of its containers."""

import asyncio
from collections.abc import Mapping

import psutil

from tidelog.services.agent.driver import Usage
from tidelog.services.agent.store import Attempt
from tidelog.shared.messages.pod_access import HostUsage, Used

_SAMPLE_SECONDS = 0.25


async def current_usage(measured: Mapping[Attempt, Usage]) -> HostUsage:
    pods: dict[str, dict[str, Used]] = {}
    for attempt, used in measured.items():
        pods.setdefault(attempt.pod_dir.record.ref.uid, {})[attempt.container.name] = Used(*used)
    percents = await asyncio.to_thread(psutil.cpu_percent, _SAMPLE_SECONDS, percpu=True)
    memory = psutil.virtual_memory()
    used_now = Used(sum(percents) / 100, memory.total - memory.available)
    return HostUsage(used_now, Used(len(percents), memory.total), pods)
