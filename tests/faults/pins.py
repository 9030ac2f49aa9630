"""A pinned Deployment whose ConfigMap and Secret change in a fault run, and what must hold."""

import random

from msgspec.structs import replace

from tests.faults.invariants import require
from tests.faults.vault import reading_both, secret
from tests.support.stack_releases import config, workload
from tidelog.shared.model.base import Target
from tidelog.shared.model.config.resources import ConfigMap, Secret
from tidelog.shared.model.log.inputs import Apply, Undo
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.rules.pinning import pinned

REPINNED = "a changed value starts a revision of a pinned workload"

_NAMESPACE = "pinned"


class Pins:
    """In an eleventh of the seeds, only the values are changed. It listens to the log."""

    def __init__(self, seed, harness):
        self._rng, self._harness = random.Random(f"pins {seed}"), harness
        self._values = {}
        self.is_on = seed % 11 == 1

    @property
    def documents(self):
        worker = reading_both(workload("worker", replicas=2))
        return _own(config(WORD="0"), secret(self._harness, "0"), pinned(worker))

    def act(self, ask):
        rng = self._rng
        if not self.is_on or rng.random() > 0.3:
            return
        if rng.random() < 0.25:
            ask(Undo, self._find(Deployment, "worker").ref)
        else:
            word = str(rng.randint(0, 3))
            changed = config(WORD=word) if rng.random() < 0.5 else secret(self._harness, word)
            ask(Apply, _own(changed))

    def __call__(self, entry, _):
        if not self.is_on or not (source := self._find(ConfigMap, "env")):
            return
        values = {"env": source.spec.data, "login": self._find(Secret, "login").spec.reference}
        has = _values(self._find(Deployment, "worker").spec.template)
        for name in (name for name in values if values[name] != self._values.get(name)):
            words = f"at #{entry.position}, it has {has[name]}, not {values[name]}"
            require(has[name] == values[name], REPINNED, words)
        self._values = values

    def _find(self, cls, name):
        return self._harness.world.find(cls, _NAMESPACE, Target(cls.__name__, name))


def _own(*documents):
    return tuple(replace(each, namespace=_NAMESPACE) for each in documents)


def _values(template):
    return {each.source.name: each.data or each.secret_reference for each in template.pins.config}
