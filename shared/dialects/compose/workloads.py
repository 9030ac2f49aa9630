"""Which kind of workload a service becomes, and the resources that go with it."""

from dataclasses import replace

from tidelog.shared.dialects.compose import extension, network
from tidelog.shared.dialects.compose.nodes import EXTENSION, each_entry, node_of
from tidelog.shared.dialects.compose.pod import user_annotation
from tidelog.shared.dialects.compose.short_syntax import Port
from tidelog.shared.dialects.compose.translation import Fields, Translation, given, resource_name
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import INT32, integer, matching, optional, refusal, text
from tidelog.shared.model.common.selector import check_label
from tidelog.shared.model.compute.pod_template import RESTART
from tidelog.shared.model.config.release import DEPENDS_ON
from tidelog.shared.model.kinds import KINDS

HOOK = {"argocd.argoproj.io/hook": "PreSync"}
_restart = matching(
    r"no|false|always|unless-stopped|on-failure(?::[0-9]{1,9})?|",
    "no, always, unless-stopped or on-failure",
)


def add_job(name: str, at: Place, pod: Fields, into: Translation) -> None:
    """A CronJob if it has a schedule, and otherwise a Job that is marked as a hook."""
    for key in ("ports", "expose"):
        if at[key].given:
            at[key].warn("is ignored: a job gets no Service")
    policy, _, retries = (optional(at["restart"], _restart) or "").partition(":")
    template = _template(name, at, pod | {"restartPolicy": "Never"}, {})
    job = {"backoffLimit": retries or (6 if policy == "on-failure" else 0), "template": template}
    if (schedule := at[EXTENSION]["schedule"]).given:
        spec = {"schedule": schedule, "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job}}
        into.add("CronJob", resource_name(name), at, metadata=_metadata(at, {}), spec=spec)
    else:
        metadata = _metadata(at, HOOK | _depends_on(name, into))
        into.add("Job", resource_name(name), at, metadata=metadata, spec=job)


def add_server(name: str, at: Place, pod: Fields, ports: list[Port], into: Translation) -> None:
    """A Deployment, or a Rollout if it has a canary."""
    own, extra, container = resource_name(name), at[EXTENSION], pod["containers"][0]
    if needs_http := extension.http_users(extra):
        if not ports:
            raise refusal(needs_http[0], "needs the service's HTTP port. Add it to `expose`")
        ports = [
            replace(p, app_protocol="http") if p.target == ports[0].target else p for p in ports
        ]
        # With no probe, a pod that is slow to start would get requests after a few seconds.
        listens = {"tcpSocket": {"port": ports[0].target}, "periodSeconds": 1}
        container.setdefault("startupProbe", listens | {"failureThreshold": INT32})
    container["ports"] = [{"containerPort": n} for n in dict.fromkeys(p.target for p in ports)]
    front = network.add_services(name, at, ports, into)
    serves = bool(ports) or "readinessProbe" in container
    template = _template(name, at, pod, _restart_annotation(at["restart"], serves=serves))
    spec = {"selector": {"matchLabels": network.selector(name)}, "template": template}
    if not extra["autoscale"].given:
        count = at["scale"] if at["scale"].given else at["deploy"]["replicas"]
        replicas = optional(count, integer(0, INT32))
        spec |= given(replicas=1 if replicas is None else replicas)
    kind = "Rollout" if extra["canary"].given else "Deployment"
    if extra["canary"].given:
        canary: Fields = {"steps": extension.canary_steps(extra["canary"])}
        if ports:
            network.add_service(f"{own}-canary", name, at, [*map(network.private, ports)], into)
            canary |= {"stableService": front, "canaryService": f"{own}-canary"}
            canary["trafficRouting"] = {}
        spec["strategy"] = {"canary": canary}
    into.add(kind, own, at, metadata=_metadata(at, _depends_on(name, into)), spec=spec)
    if extra["hosts"].given:
        extension.add_ingress(own, extra["hosts"], front, ports[0].target, into)
    if extra["autoscale"].given:
        target = {"apiVersion": KINDS[kind].api_version, "kind": kind, "name": own}
        reserves_cpu = container.get("resources", {}).get("requests", {}).get("cpu", "0") != "0"
        extension.add_autoscaler(target, extra["autoscale"], into, reserves_cpu=reserves_cpu)


def _depends_on(name: str, into: Translation) -> dict[str, str]:
    needs = into.dependencies[resource_name(name)]
    return {DEPENDS_ON: ",".join(needs)} if needs else {}


def _restart_annotation(at: Place, *, serves: bool) -> dict[str, str]:
    """Most files give no `restart`, even for servers, so then a crash is followed by a restart."""
    policy, _, retries = (optional(at, _restart) or "").partition(":")
    never = policy in {"no", "false"}
    if serves and never:
        at.warn("is ignored: a service with ports or a health check is always restarted")
    if retries:
        at.warn("its limit is ignored: restarts go on, at longer and longer intervals")
    if serves or policy in {"always", "unless-stopped"}:
        return {}
    return {RESTART: "no" if never else "on-failure"}


def _template(name: str, service: Place, pod: Fields, annotations: dict[str, str]) -> Fields:
    annotations = annotations | user_annotation(service)
    return {"metadata": given(labels=network.selector(name), annotations=annotations), "spec": pod}


def _metadata(service: Place, marks: dict[str, str]) -> Fields:
    if service["labels"].node.value:
        service["labels"].warn("become annotations, which tools that watch Docker do not see")
    annotations = {}
    for key, at in (each_entry(service["labels"]) | each_entry(service["annotations"])).items():
        if node_of(at).secret:
            at.warn("is left out, as it holds a variable's value")
            continue
        try:
            check_label(key[:320], "")
        except ValueError:
            at.warn("is left out, as an annotation cannot have this name")
        else:
            annotations[key] = optional(at, text) or ""
    return given(annotations=annotations | marks)
