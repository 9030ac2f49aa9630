from collections.abc import Collection

from tidelog.services.alarms import webhook_http
from tidelog.services.alarms.problems.watcher import ProblemWatcher
from tidelog.services.alarms.rules import RULES
from tidelog.services.alarms.webhook_sender import Send, WebhookSender
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import ALARMS, GATEWAY
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together


def build(
    backend: Backend,
    send: Send = webhook_http.send,
    *,
    problems: bool = True,
    other_parts: Collection[str] = (GATEWAY,),
) -> Runtime:
    """A simulation does not look for `problems`, as they change nothing that it reports."""

    async def work(runtime: Runtime) -> None:
        watchers = [ProblemWatcher(runtime, other_parts).run()] if problems else []
        await run_together(WebhookSender(runtime, send).run(), *watchers)

    return Runtime(ALARMS, RULES, backend, work)
