"""The stack `shop`, of a database, a migration, a web server, a worker and a nightly job."""

from msgspec.structs import replace

from tests.support import documents as d
from tests.support import manifests
from tests.support.jobs import cron_job, job
from tidelog.services.gateway.views.release_progress import release_progress
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.manifests.reader import stack_member
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.env_vars import EnvFrom, NameRef
from tidelog.shared.model.config.release import DEPENDS_ON, Release
from tidelog.shared.model.config.resources import ConfigMapSpec
from tidelog.shared.model.config.stack import StackSpec
from tidelog.shared.model.log.inputs import Deploy, Rollback
from tidelog.shared.model.workloads.strategies import Step, Wait
from tidelog.shared.rules.pinning import pinned

HOOK = {"argocd.argoproj.io/hook": "PreSync"}
CANARY = (Step(set_weight=25), Step(pause=Wait(20)))


def after(document, *names):
    return replace(document, annotations=document.annotations | {DEPENDS_ON: ",".join(names)})


def workload(name, version="v1", replicas=1, *, reads=None, host_path=False, **spec):
    labels = {"app": name}
    template = d.template(version, labels, host_path=host_path)
    if reads:
        sources = (EnvFrom(config_map_ref=NameRef(reads)),)
        container = replace(template.spec.containers[0], env_from=sources)
        template = replace(template, spec=replace(template.spec, containers=(container,)))
    found = d.deployment(replicas, runs=template, **spec)
    return replace(found, name=name, spec=replace(found.spec, selector=Selector(labels)))


def _runs(version):
    return {"containers": [{"name": "app", "command": ["work", version]}]}


def hook(version="v1", name="migrate", annotations=HOOK, **spec):
    found = job(name, pod=_runs(version) | spec.pop("pod", {}), **{"backoffLimit": 0} | spec)
    return replace(found, annotations=annotations)


def config(**data):
    return d.document("ConfigMap", "env", ConfigMapSpec(data))


def http_app(version):
    service = manifests.resource(
        "Service", spec={"selector": d.WEB, "ports": [{"name": "http", "port": 80}]}
    )
    return [manifests.document(service), workload("web", version)]


def shop(version="v1", steps=CANARY, **data):
    return [
        config(**data or {"VERSION": version}),
        workload("db", host_path=True),
        after(hook(version), "db"),
        d.service(),
        d.service("trial"),
        after(d.rollout(d.routed(*steps), 4, version), "migrate"),
        after(workload("worker", version, reads="env"), "migrate"),
        cron_job("0 3 * * *", "nightly", {"pod": _runs(version)}),
    ]


def as_stack(documents):
    members = tuple(stack_member(each, retained=False) for each in documents)
    return (*map(pinned, documents), d.document("Stack", "shop", StackSpec(resources=members)))


def name_of(pod):
    return pod.labels.get("app") or pod.labels["job-name"]


def fates(scene, **behaviors):
    """Each is named as `worker_v2`. Other pods run, and those of Jobs complete."""

    def fate(pod):
        usual = PodBehavior(completes=pod.runs_a_job)
        return behaviors.get(f"{name_of(pod)}_{d.version_of(pod)}", usual)

    scene.set_fate(fate)


def deploy(scene, documents, wait=60, **options):
    return scene.do(Deploy, as_stack(documents), wait=wait, **options)


def roll_back(scene, to=None, wait=5):
    return scene.do(Rollback, scene.get("stack/shop").ref, to, wait=wait)


def releases(scene):
    return sorted(scene.world.all(Release), key=lambda release: release.number)


def phases(scene):
    return [release.phase for release in releases(scene)]


def latest(scene):
    return release_progress(scene.world, releases(scene)[-1], scene.now)


def running(scene):
    """The version of each workload's pods that are ready, and for `web` that get its traffic."""
    web = [
        pod
        for each in scene.all("svc")
        if each.name == "web"
        for pod in scene.world.pods_behind(each)
    ]
    others = [p for p in scene.pods if p.ready and not p.runs_a_job and name_of(p) != "web"]
    return sorted({f"{name_of(pod)}_{d.version_of(pod)}" for pod in web + others})
