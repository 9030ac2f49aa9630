"""A scene that looks for problems, and a chat that is notified of them."""

import json

from tests.support import documents as d
from tests.support.scene import Scene
from tidelog.shared.rules.problems.listing import open_problems


class OnCall(Scene):
    def __init__(self):
        super().__init__(send=self._receive, problems=True)
        self.bodies = []
        self.is_down = False

    def __enter__(self):
        super().__enter__()
        self.add_host("a")
        self.apply(d.notification())
        return self

    async def _receive(self, post):
        if self.is_down or "dead" in post.url:
            return 503
        self.bodies.append(json.loads(post.body))
        return 200

    @property
    def told(self):
        return [f"{body['reason']} {body['resource']} {body['state']}" for body in self.bodies]

    @property
    def problems(self):
        return open_problems(self.world, self.now)

    def restart(self, service):
        self.kill(service)
        self.start(service)
