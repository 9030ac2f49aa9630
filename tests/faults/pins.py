"""A pinned Deployment whose ConfigMap changes during a fault run, and what must hold."""

import random

from msgspec.structs import replace

from tests.faults.invariants import require
from tests.support.stack_releases import config, workload
from tidelog.shared.model.base import Target
from tidelog.shared.model.config.resources import ConfigMap
from tidelog.shared.model.log.inputs import Apply, Undo
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.rules.pinning import pinned

REPINNED = "a changed value starts a revision of a pinned workload"

_NAMESPACE = "pinned"


class Pins:
    """In an eleventh of the seeds, only the values are changed. It listens to the log."""

    def __init__(self, seed, harness):
        self._rng, self._harness = random.Random(f"pins {seed}"), harness
        self._values = None
        self.is_on = seed % 11 == 1

    @property
    def documents(self):
        return _own(config(WORD="0"), pinned(workload("worker", replicas=2, reads="env")))

    def act(self, ask):
        rng = self._rng
        if not self.is_on or rng.random() > 0.3:
            return
        if rng.random() < 0.25:
            ask(Undo, self._find(Deployment, "worker").ref)
        else:
            ask(Apply, _own(config(WORD=str(rng.randint(0, 3)))))

    def __call__(self, entry, _):
        if not self.is_on or not (source := self._find(ConfigMap, "env")):
            return
        where = f"at #{entry.position}"
        if source.spec.data != self._values:
            self._values = source.spec.data
            has = _values(self._find(Deployment, "worker").spec.template)
            require(has == self._values, REPINNED, f"{where}, it has {has}, not {self._values}")

    def _find(self, cls, name):
        return self._harness.world.find(cls, _NAMESPACE, Target(cls.__name__, name))


def _own(*documents):
    return tuple(replace(each, namespace=_NAMESPACE) for each in documents)


def _values(template):
    return template.pins and template.pins.config[0].data
