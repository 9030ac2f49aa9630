"""What the tests of releases look at, and expect."""

from tests.support import documents as d
from tests.support.stack_releases import name_of, releases
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.events.jobs import JobPodCreated
from tidelog.shared.model.events.releases import StageStarted

V1, V2 = ["db_v1", "web_v1", "worker_v1"], ["db_v1", "web_v2", "worker_v2"]
NEVER_READY = PodBehavior(gets_ready=False)


def order(scene):
    """The hooks and workloads of the latest release's stages, as they were started."""
    started = (e for e in scene.events(StageStarted) if e.resource == releases(scene)[-1].ref)
    return [e.description.partition(": ")[2] for e in started if "/" in e.description]


def specs(scene):
    kinds = ("cm", "svc", "deploy", "ro", "cronjob")
    return {str(each.ref): each.spec for kind in kinds for each in scene.all(kind)}


def pod_of(scene, name):
    return next(p for p in scene.pods if f"{name_of(p)}_{d.version_of(p)}" == name)


def migrations(scene):
    return len(scene.events(JobPodCreated))
