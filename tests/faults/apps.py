"""What a seed deploys, and what its users do to that. Each app has a namespace to itself."""

from datetime import UTC, datetime

from msgspec.structs import replace

from tests.support import analysis
from tests.support import documents as d
from tidelog.shared.model.alarms.alarm import Action
from tidelog.shared.model.alarms.webhook import Webhook
from tidelog.shared.model.analysis.run import AnalysisRequest, TemplateRef
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log import inputs
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, Rate, ScalingRules
from tidelog.shared.model.workloads.deployment import AUTO_ROLLBACK
from tidelog.shared.model.workloads.group import HealthCheck, Resize, Workload
from tidelog.shared.model.workloads.refresh import RefreshPreferences, UpdatePolicy
from tidelog.shared.model.workloads.strategies import (
    BlueGreen,
    Canary,
    Recreate,
    RollingUpdate,
    Step,
    Wait,
)

SHAPES = (
    "replica set",
    "auto scaling group",
    "rolling",
    "recreate",
    "canary",
    "routed canary",
    "dynamic canary",
    "blue/green",
)
SCALERS = (
    "none",
    "simple",
    "step",
    "composite",
    "tracking",
    "hpa",
    "queue hpa",
    "schedule",
    "forecast",
)
BROKEN_VERSIONS = ("unready", "crashing")
MOST = 6
"""Pods, for any scaler."""

_CHECKS = AnalysisRequest((TemplateRef("checks"),))
_RUNS = {"cpu": "1"}


class App:
    def __init__(self, rng, namespace, shape, scaler):
        self.rng, self.namespace, self.shape, self.scaler = rng, namespace, shape, scaler
        kinds = {"replica set": "ReplicaSet", "auto scaling group": "AutoScalingGroup"}
        kind = kinds.get(shape, "Deployment" if shape in {"rolling", "recreate"} else "Rollout")
        self.target = Target(kind, "web")
        self.limits = rng.choice([(1, 0), (0, 1), (2, 1), ("25%", "25%"), ("50%", 0)])
        self.version, self.replicas = "v1", rng.randint(2, 5)
        self._min_ready = rng.choice([0, 0, 1])
        self._zones = rng.choice([(), ("east", "west")])
        self._rolls_back = rng.choice(["true", "false"])
        self._update_policy = None
        if shape == "auto scaling group":
            self._update_policy = rng.choice([None, UpdatePolicy(), UpdatePolicy(2, 2, 1)])
        self._strategy = self._choose_strategy()
        self._extras = [*self._scalers(), d.service(), *self._for_rollouts()]

    def __str__(self):
        return f"{self.namespace}: {self.shape}, scaled by {self.scaler}"

    @property
    def documents(self):
        every = (*self._workload(), *self._extras)
        return tuple(replace(each, namespace=self.namespace) for each in every)

    @property
    def lasting_documents(self):
        """Without the one that is refused once its time has passed."""
        return tuple(each for each in self.documents if each.name != "once")

    def workload(self, world):
        return world.find(Workload, self.namespace, self.target)

    def command(self, world):
        """Something that a user might ask for, as its type and fields. It may well be refused."""
        rng, workload = self.rng, self.workload(world)
        if workload is None or rng.random() < 0.3:
            self.version = rng.choice(["v1", "v2", "v2", "v3", "v3", rng.choice(BROKEN_VERSIONS)])
            self.replicas = rng.choice([self.replicas, self.replicas, rng.randint(1, MOST)])
            return inputs.Apply, self.lasting_documents
        own = [each for each in world.resources.values() if each.namespace == self.namespace]
        choices = [(inputs.Scale, workload.ref, Resize(rng.randint(0, MOST)))] * 2
        choices += self._on_workload(workload.ref)
        if pods := [each for each in own if isinstance(each, Pod)]:
            choices += self._on_pod(rng.choice(pods).ref)
        if others := [each for each in own if not isinstance(each, Pod)]:
            choices += self._on_other(rng.choice(others))
        return rng.choice(choices)

    def _on_workload(self, ref):
        rng = self.rng
        if self.shape == "replica set":
            rival = (
                d.replica_set(rng.randint(0, 2), "rival", d.template(requests=_RUNS)),
                d.pod(f"bare-{rng.randint(1, 2)}", requests=_RUNS),
            )
            return [(inputs.Apply, (replace(each, namespace=self.namespace),)) for each in rival]
        if self.shape == "auto scaling group":
            return [
                (inputs.Scale, ref, Resize(None, rng.randint(0, 2), rng.randint(2, MOST))),
                *[(inputs.StartRefresh, ref, *self._refresh())] * 3,
                (inputs.CancelRefresh, ref, rng.random() < 0.5),
            ]
        return [
            (inputs.Promote, ref, rng.random() < 0.3),
            (rng.choice([inputs.Abort, inputs.Retry]), ref),
            (inputs.Pause, ref, rng.random() < 0.4),
            (rng.choice([inputs.Undo, inputs.Restart]), ref),
        ]

    def _refresh(self):
        rng = self.rng
        to = rng.choice([None, LaunchTemplateRef("lt", "1"), LaunchTemplateRef("lt", "$Latest")])
        preferences = RefreshPreferences(
            *rng.choice([(90, 100), (50, 100), (100, 150), (60, 130)]),
            instance_warmup=rng.choice([None, 0]),
            skip_matching=rng.random() < 0.3,
            auto_rollback=bool(to) and rng.random() < 0.5,
            scale_in_protected_instances=rng.choice(["Ignore", "Refresh"]),
            bake_time=rng.choice([0, 0, 2]),
        )
        return preferences, to

    def _on_pod(self, ref):
        choices = [(inputs.Delete, (ref,))]
        if self.shape == "replica set":
            choices += [(inputs.Label, ref, {"app": self.rng.choice(["web", "other"])})]
        if self.shape == "auto scaling group":
            choices += [(inputs.Protect, ref, self.rng.random() < 0.5)]
            choices += [(inputs.SetHealth, ref, False, False)]
        return choices

    def _on_other(self, resource: Resource):
        rng, ref = self.rng, resource.ref
        if rng.random() < 0.4:
            return [(inputs.Delete, (ref,), rng.random() < 0.4, True)]
        return {
            "ScalingPolicy": [(inputs.Execute, ref)],
            "Alarm": [(inputs.SetAlarmState, ref, rng.choice(["ALARM", "OK"]))],
            "HorizontalPodAutoscaler": [(inputs.Scale, ref, Resize(None, 2, rng.randint(2, MOST)))],
        }.get(ref.kind, [])

    def _workload(self):
        runs = d.template(self.version, requests=_RUNS)
        if self.shape == "replica set":
            return [d.replica_set(self.replicas, runs=runs)]
        if self.shape == "auto scaling group":
            spec = {"zones": self._zones, "health_check": HealthCheck(2, readiness=True)}
            group = d.auto_scaling_group(
                self.replicas, 1, MOST, "web", update_policy=self._update_policy, **spec
            )
            sources = (d.launch_configuration, d.launch_template)
            return [*(make(self.version, requests=_RUNS) for make in sources), group]
        made = d.deployment(
            self.replicas,
            runs=runs,
            strategy=self._strategy,
            min_ready_seconds=self._min_ready,
            progress_deadline_seconds=12,
            revision_history_limit=1,
            successful_runs_kept=1,
            unsuccessful_runs_kept=1,
        )
        return [replace(made, kind=self.target.kind, annotations={AUTO_ROLLBACK: self._rolls_back})]

    def _choose_strategy(self):
        rng, (surge, unavailable) = self.rng, self.limits
        gate = rng.choice([Step(pause=Wait(2)), Step(pause=Wait()), Step(analysis=_CHECKS)])
        steps = (Step(rng.choice([10, 25, 50])), gate, Step(75))
        delays = {"scale_down_delay_seconds": 2, "abort_scale_down_delay_seconds": 2}
        background = rng.choice([None, None, _CHECKS])
        return {
            "rolling": RollingUpdate(surge, unavailable),
            "recreate": Recreate(),
            "canary": Canary(steps, background, surge, unavailable),
            "routed canary": d.routed(*steps, analysis=background, **delays),
            "dynamic canary": d.routed(*steps, dynamic_stable_scale=True, **delays),
            "blue/green": BlueGreen(
                "web",
                "trial",
                rng.choice([None, 1]),
                auto_promotion_enabled=rng.random() < 0.7,
                pre_promotion_analysis=gate.analysis,
                post_promotion_analysis=background,
                **delays,
            ),
        }.get(self.shape)

    def _for_rollouts(self):
        if self.target.kind != "Rollout":
            return []
        provider = {"prometheus": {"address": "http://127.0.0.1:9090", "query": "errors"}}
        check = analysis.metric(
            "errors", provider, successCondition="result < 1", interval="1s", count=2
        )
        return [d.service("trial"), analysis.template(check)]

    def _scalers(self):
        target = str(self.target)
        bounded = {"target": target, "min_replicas": 1, "max_replicas": MOST}
        warming = {"estimated_instance_warmup": 1, **bounded}
        simple = [d.policy(n, by, cooldown=1, **bounded) for n, by in (("up", 2), ("down", -2))]
        steps = d.step_policy("up", (0, 10, 1), (10, None, 3), **warming)
        page = Action(webhook=Webhook("http://127.0.0.1:9/page"))
        high, low = d.alarm(alarm_actions=(Action("up"), page)), d.alarm("low", "<", 20, ["down"])
        pace = ScalingRules(self.rng.choice([0, 2]), policies=(Rate("Pods", 3, 2),))
        hpa = {"maximum": MOST, "behavior": Behavior(pace, pace), "target": target}
        queue = MetricTarget("External", "load", "AverageValue", 10)
        forecast = ("load", "16") if self._min_ready else ("cpu", "50%")
        soon = datetime.fromtimestamp(1_800_000_054, UTC).isoformat()
        return {
            "none": [],
            "simple": [*simple, high, low],
            "step": [steps, simple[1], high, low],
            "composite": [*simple, d.alarm(), low, d.composite("both", "ALARM(high)", ["up"])],
            "tracking": [
                d.tracking_policy("cpu", 50, tracking={"scale_in_cooldown": 2}, **warming)
            ],
            "hpa": [d.hpa(**hpa)],
            "queue hpa": [d.hpa(queue, minimum=self.rng.randint(0, 1), **hpa)],
            "forecast": [d.forecast_policy(*forecast, **bounded)],
            "schedule": [
                d.schedule("each-minute", 4, target, recurrence="* * * * *"),
                d.schedule("once", 1, target, start_time=soon),
            ],
        }[self.scaler]
