import asyncio

import pytest

from tests.support.scene import START, Scene
from tidelog.shared.model.analysis.measurements import Fault, Scalar
from tidelog.shared.model.base import Number


class Servers:
    """What the web provider is told: each answer once, and the last for ever."""

    def __init__(self):
        self.answers = [1]
        self.asked = []
        self.times = []

    async def ask(self, provider, secrets, now):
        self.asked.append((provider, secrets))
        self.times.append(now - START)
        if provider.url.endswith("/slow"):
            await asyncio.sleep(30)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return Fault(answer) if isinstance(answer, str) else Scalar(Number(answer))


@pytest.fixture
def servers():
    return Servers()


@pytest.fixture
def scene(servers):
    with Scene(ask=servers.ask) as scene:
        scene.add_host("a")
        yield scene
