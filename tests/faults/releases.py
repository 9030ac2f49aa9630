"""A stack that is deployed and rolled back during a fault run, and what must hold."""

import random

from msgspec.structs import replace

from tests.faults.invariants import require
from tests.faults.vault import reading_both, secret
from tests.support import documents as d
from tests.support.stack_releases import after, as_stack, config, hook, workload
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.pins import Pins
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.events.releases import ReleaseEnded
from tidelog.shared.model.log.inputs import Deploy, Rollback
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.strategies import Step, Wait
from tidelog.shared.rules.pinning import with_images, with_template

ALL_OR_NOTHING = "a release goes through as a whole, or returns as a whole"
ONE_HOOK = "a stack runs one hook at a time"
ONE_RELEASE = "a pod has the values and the image of one release"

_NAMESPACE = "shop"
_KINDS = {"ConfigMap", "Deployment", "Rollout", "Secret", "Service"}
_TAG = "shop:latest"


class Releases:
    """In a seventh of the seeds, a stack is released beside the app. It listens to the log."""

    def __init__(self, seed, checker):
        self._rng, self._past = random.Random(f"releases {seed}"), checker.past
        self._harness, self._count = checker.harness, 0
        self._pins = {}
        """By version, where the vault has its Secret, and what the tag meant."""
        self.is_on = seed % 7 == 3

    def first_release(self):
        """With no hook, so that there is a good release to go back to."""
        return Deploy, _documents(self._app("v1"))

    def act(self, ask):
        rng, world = self._rng, self._harness.world
        if not self.is_on or rng.random() > 0.25:
            return
        stack = world.find(Stack, _NAMESPACE, Target("Stack", "shop"))
        if stack and rng.random() < 0.2:
            ask(Rollback, stack.ref)
            return
        self._count += 1
        version = f"r{self._count}"
        app = self._app(version, broken=rng.choice(["", "", "web", "worker"]))
        app.append(hook(version, rng.choice(["migrate", f"migrate-{version}"])))
        if rng.random() < 0.3:
            app.append(workload("idle", version, replicas=0))
        ask(Deploy, _documents(app), False, rng.choice([4, 30]))

    def _app(self, version, broken=""):
        web, worker = ("crashing" if broken == name else version for name in ("web", "worker"))
        canary = d.routed(Step(set_weight=50), Step(pause=Wait(1)))
        login = secret(self._harness, version)
        images = {_TAG: f"shop@sha256:{version}"}
        self._pins[version] = login.spec.reference, images
        return [
            config(VERSION=version),
            login,
            d.service(),
            d.service("trial"),
            _running(images, d.rollout(canary, 2, web)),
            after(_running(images, workload("worker", worker)), "web"),
        ]

    def __call__(self, entry, changed):
        if not self.is_on:
            return
        for pod in (each for each in changed if isinstance(each, Pod)):
            if pod.namespace == _NAMESPACE and pod.labels.get("app") in {"web", "worker"}:
                self._check_pins(pod, f"at #{entry.position}")
        jobs = [
            p for p in self._harness.world.all(Pod) if p.namespace == _NAMESPACE and p.runs_a_job
        ]
        running = [str(pod.ref) for pod in jobs if not pod.finished]
        require(len(running) <= 1, ONE_HOOK, f"at #{entry.position}, {running} run together")
        for event in entry.commit.events:
            if isinstance(event, ReleaseEnded) and event.outcome != "Superseded":
                problem = _difference(self._past[entry.commit.seen], event)
                where = f"at #{entry.position}, {event.resource} has {event.outcome.lower()}"
                require(not problem, ALL_OR_NOTHING, f"{where}, but {problem}")

    def _check_pins(self, pod, where):
        pins = pod.template.pins
        env, login = pins.config
        version = env.data["VERSION"]
        runs_it = d.version_of(pod) in {version, "crashing"}
        has_it = (login.secret_reference, pins.images) == self._pins[version]
        require(runs_it and has_it, ONE_RELEASE, f"{where}, {pod.ref} has {pins}")


def _running(images, document):
    """As the gateway does, it says what the tag means now."""
    template = with_images(reading_both(document).spec.template, {"*": _TAG})
    template = replace(template, pins=Pins(images=images))
    return replace(document, spec=with_template(document.spec, template))


def _documents(app):
    return tuple(replace(each, namespace=_NAMESPACE) for each in as_stack(app))


def _difference(resources, ended):
    """How the stack differs from the release that it should be on."""
    own = [each for each in resources.values() if each.namespace == _NAMESPACE]
    good = [each for each in own if isinstance(each, Release) and each.phase == "Succeeded"]
    if ended.outcome == "Succeeded":
        good.append(resources[ended.resource.uid])
    if not good:
        return ""
    release = max(good, key=lambda each: each.number)
    wanted = {(e.kind, e.name): e.spec for e in release.spec.documents if e.kind in _KINDS}
    live = {(each.kind, each.name): each.spec for each in own if each.kind in _KINDS}
    if differing := sorted(key for key in wanted | live if wanted.get(key) != live.get(key)):
        return f"{differing} are not as in release {release.number}"
    if ended.outcome == "Succeeded" or ended.note.startswith("every workload is back"):
        for group in (each for each in own if isinstance(each, Group) and each.revision.stable):
            template = wanted.get((group.owner.kind, group.owner.name))
            is_live = group.owner.uid in resources and group.size.desired
            if is_live and group.spec.template.spec != template.template.spec:
                return f"{group.ref} is still the stable version"
    return ""


def unfinished_releases(world):
    return [f"{each.ref} is {each.phase}" for each in world.all(Release) if not each.finished]
