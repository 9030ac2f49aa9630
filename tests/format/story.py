"""A short life of a Tidelog, in which every type of event, input and spec comes up.

The real services live it in virtual time. A new type needs a few lines here.
"""

from msgspec.structs import replace

from tests.format.story_of_certificates import certificates
from tests.format.story_of_ingress import ingresses
from tests.format.story_of_jobs import jobs
from tests.format.story_of_pins import pins
from tests.format.story_of_problems import problems
from tests.format.story_of_refreshes import refreshes
from tests.format.story_of_releases import releases
from tests.format.story_of_storage import storage
from tests.support import analysis, manifests
from tests.support import documents as d
from tests.support.paths import ROOT
from tests.support.rollouts import HOLD, release, tell
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import GROUP_MANAGER, POLICY
from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.messages.samples import Sample, StatisticSet
from tidelog.shared.model.alarms.alarm import Action
from tidelog.shared.model.alarms.webhook import Webhook
from tidelog.shared.model.base import RuleFault
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.host import Host, NameProblem
from tidelog.shared.model.compute.pod import Waiting
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.config.token import TokenSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import inputs
from tidelog.shared.model.log.host_reports import NamesReport, PodReport
from tidelog.shared.model.scaling.autoscaler import DRY_RUN
from tidelog.shared.model.workloads.strategies import Step

EXAMPLES = ROOT / "examples"
PAGER, NOBODY = "https://pager.example/", "https://nobody.example/"


async def send(post):
    return 200 if post.url == PAGER else 404


def live(scene):
    scene.add_host("a")
    scene.apply(d.settings(drain_timeout=2, host_timeout=10))
    for chapter in (
        groups,
        alarms,
        schedules,
        jobs,
        releases,
        refreshes,
        pods,
        deployments,
        rollouts,
        analyses,
        storage,
        ingresses,
        certificates,
        pins,
        problems,
        the_rest,
    ):
        chapter(scene)


def clear(scene, *names):
    """Names come up again, and each chapter is quicker alone."""
    scene.delete(*names, force=True)


def example(scene, *names, **options):
    files = [ManifestFile(name, (EXAMPLES / name).read_bytes()) for name in names]
    found = read_manifests(files, namespace=None, settings=scene.world.settings, **options)
    assert not found.errors
    scene.apply(*found.documents)


def groups(scene):
    scene.apply(d.launch_configuration(), d.auto_scaling_group(1, default_cooldown=3))
    scene.apply(d.auto_scaling_group(2, default_cooldown=3))
    first, second = scene.pods
    scene.do(inputs.Protect, first.ref, protected=True)
    scene.do(inputs.SetHealth, second.ref, healthy=False, respect_grace=False)
    scene.do(inputs.Terminate, scene.pods[-1].ref)
    scene.scale("asg/asg", 0, minimum=0)
    scene.scale("asg/asg", 1)
    scene.add_host("b")
    scene.do(inputs.Cordon, scene.get("host/b").ref, "cordon")
    scene.kill("agent.b")
    scene.run_for(15)
    scene.start("agent.b")


def alarms(scene):
    hooks = tuple(Action(webhook=Webhook(url)) for url in (PAGER, NOBODY))
    shadow = replace(d.policy("maybe", 1), annotations={DRY_RUN: "true"})
    scene.apply(
        d.policy("grow", 1, cooldown=3),
        shadow,
        d.alarm(fires=("grow", "maybe", "lost")),
        d.policy("lost", 1),
        d.composite("page", "ALARM(high)", alarm_actions=hooks),
    )
    scene.do(inputs.Execute, scene.get("policy/maybe").ref)
    scene.delete("policy/lost", force=True)
    scene.load(90, 7)
    clear(scene, "policy/maybe")
    scene.load(90, 5)
    scene.do(inputs.SetAlarmState, scene.get("alarm/high").ref, "OK", "a drill", wait=0)
    scene.load(10, 3)
    clear(scene, "compositealarm/page", "alarm/high", "policy/grow")
    scene.scale("asg/asg", 1)


def schedules(scene):
    soon, later = timestamp(scene.now + 3), timestamp(scene.now + 70)
    scene.apply(
        d.schedule("once", 2, start_time=soon),
        d.schedule("often", 1, recurrence="* * * * *", end_time=later),
    )
    scene.kill(POLICY)
    scene.run_for(65)
    scene.start(POLICY)
    scene.run_for(75)
    # A clock that was years ahead is put right.
    scene.jump(10**8)
    scene.apply(d.schedule("yearly", 1, recurrence="0 0 1 1 *"), d.deployment(0))
    scene.jump(-(10**8))
    scene.apply(d.deployment(0, min_ready_seconds=1))
    scene.kill(POLICY)
    scene.start(POLICY)
    clear(scene, "schedule/yearly", "deploy/web", "asg/asg")


def pods(scene):
    scene.apply(d.service(), d.pod("stray"), d.replica_set(1))
    [stray] = scene.pods
    scene.do(inputs.Label, stray.ref, {"app": None})
    scene.set_ready(stray, ready=False)
    scene.kill_pod(stray)
    seen = scene.hosts["a"].pods[stray.uid]
    waiting = Waiting("CrashLoopBackOff", "it starts again in 10s")
    containers = {"app": replace(seen.containers["app"], running=False, waiting=waiting)}
    report = PodReport({stray.uid: replace(seen, containers=containers, ready=False)})
    scene.run(scene.runtimes["agent.a"].submit(report))
    for fault in (RuleFault(GROUP_MANAGER, "Look", "KeyError('app')"), None):
        marking = inputs.FaultReport(GROUP_MANAGER, stray.uid, fault)
        scene.run(scene.runtimes[GROUP_MANAGER].submit(marking))
    scene.routers["edge"].longest_request = 5
    scene.scale("rs/web", 0, wait=8)
    scene.routers["edge"].longest_request = 0
    scene.apply(d.pod("huge", labels={}, requests={"cpu": "9999"}))
    scene.set_fate(lambda _: PodBehavior(crashes=True))
    scene.apply(d.launch_configuration(), d.auto_scaling_group(1), wait=3)
    scene.set_fate(lambda _: PodBehavior())
    clear(scene, "asg/asg", "rs/web", "pod/stray", "pod/huge")


def deployments(scene):
    runs = d.template(image="shop:1")
    scene.apply(d.deployment(1, runs=runs))
    scene.delete("deploy/web", orphan=True)
    scene.apply(d.deployment(2, runs=runs, progress_deadline_seconds=3))
    web = scene.get("deploy/web").ref
    scene.do(inputs.Label, web, {}, {"kubernetes.io/change-cause": "the first"})
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.do(inputs.SetImage, web, {"app": "shop:2"})
    scene.set_ready(scene.pods[-1])
    scene.run_for(8)
    scene.set_fate(lambda _: PodBehavior())
    scene.do(inputs.Undo, web)
    scene.do(inputs.Restart, web)
    clear(scene, "deploy/web")
    example(scene, "sleepy-web.yaml")
    scene.scale("deploy/sleepy", 0)
    scene.do(inputs.Restart, scene.get("deploy/sleepy").ref, wait=3)
    scene.scale("deploy/sleepy", 1)
    scene.scale("hpa/sleepy", maximum=3)
    for _ in range(20):
        dimensions = {"pod": scene.pods[0].name} if scene.pods else {}
        scene.publish(Sample("requests_per_second", 120, "tidelog", dimensions))
        scene.run_for(0.2)
    scene.scale("deploy/sleepy", 0)
    scaler, service = scene.get("hpa/sleepy"), scene.get("svc/sleepy").ref
    wake = inputs.Wake(service, uid=scaler.uid, generation=scaler.generation, time=scene.now)
    scene.run(scene.runtimes[POLICY].submit(wake))
    clear(scene, "hpa/sleepy", "deploy/sleepy", "svc/sleepy")
    scene.apply(d.deployment(1), d.forecast_policy("load", "50"))
    scene.load(90, 3)
    clear(scene, "policy/web", "deploy/web")


def rollouts(scene):
    canary = d.routed(Step(set_weight=50), HOLD, canary_metadata=PodMetadata({"role": "canary"}))
    release(scene, canary, "v1", "v2", replicas=1)
    tell(scene, inputs.Abort)
    tell(scene, inputs.Retry)
    tell(scene, inputs.Pause, paused=True)
    tell(scene, inputs.Pause, paused=False)
    tell(scene, inputs.Promote, full=True)
    clear(scene, "ro/web", "svc/web", "svc/trial")


def analyses(scene):
    pod = {"restartPolicy": "Never", "containers": [{"name": "test", "command": ["true"]}]}
    job = analysis.metric("job", {"job": {"spec": {"template": {"spec": pod}}}})
    checks = analysis.template(job, analysis.metric("errors", {"tidelog": {"timeout": "20s"}}))
    scene.set_fate(lambda pod: PodBehavior(completes=pod.template.spec.restart_policy == "Never"))
    analysis.release(scene, analysis.service(), checks, wait=60)
    scene.apply(replace(checks, kind="ClusterAnalysisTemplate", namespace=""))


def the_rest(scene):
    """These stay, as the last rollout does."""
    reference = scene.run(scene.backend.vault.put({"password": b"made up"}))
    source = {"prometheus": {"address": "https://prometheus.example", "query": "up"}}
    scene.apply(
        d.document("Secret", "db", SecretSpec(("password",), reference)),
        Document("Token", "", "ci", TokenSpec("deploy", "0" * 64, "1" * 64, "shop", 2e9)),
        manifests.document(manifests.resource("ConfigMap", data={"greeting": "héllo\n"})),
        manifests.document(manifests.resource("MetricSource", spec=source)),
    )
    example(scene, "machine-image.yaml", "cloudformation.yaml", parameters={"Greeting": "hello"})
    agent = scene.runtimes[f"agent.{(host := scene.world.all(Host)[0].name)}"]
    scene.run(agent.submit(NamesReport(host, (NameProblem("no subnet is free"),))))
    summary = StatisticSet(sample_count=3, sum=6, minimum=1, maximum=3)
    scene.publish(
        Sample("latency", None, "shop", {"path": "/é"}, "Seconds", values=[0, 0.2], counts=[1, 9]),
        Sample("summed", statistic_values=summary),
        Sample("late", -1.5, time=scene.now - 600),
    )
    scene.run_for(61)
