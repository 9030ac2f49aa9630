"""Which kind of workload a service becomes, and the resources that go with it."""

from dataclasses import replace

from tidelog.shared.dialects.compose import extension, network
from tidelog.shared.dialects.compose.nodes import each_entry, node_of, optional, refusal
from tidelog.shared.dialects.compose.short_syntax import Port
from tidelog.shared.dialects.compose.translation import Fields, Translation, given, resource_name
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import INT32, integer, matching, text
from tidelog.shared.model.common.selector import check_label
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
    template = _template(name, pod | {"restartPolicy": "Never"})
    job = {"backoffLimit": retries or (6 if policy == "on-failure" else 0), "template": template}
    if (schedule := at[extension.KEY]["schedule"]).given:
        spec = {"schedule": schedule, "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job}}
        into.add("CronJob", resource_name(name), at, metadata=_metadata(at, {}), spec=spec)
    else:
        into.add("Job", resource_name(name), at, metadata=_metadata(at, HOOK), spec=job)


def add_server(name: str, at: Place, pod: Fields, ports: list[Port], into: Translation) -> None:
    """A Deployment, or a Rollout if it has a canary."""
    own, extra = resource_name(name), at[extension.KEY]
    if (optional(at["restart"], _restart) or "").startswith(("no", "false", "on-failure")):
        at["restart"].warn(
            "is ignored: the service is restarted whenever it ends. "
            "If it is meant to run once, add `x-tidelog: {job: true}`"
        )
    if needs_http := extension.http_users(extra):
        if not ports:
            raise refusal(needs_http[0], "needs the service's HTTP port. Add it to `expose`")
        ports = [
            replace(p, app_protocol="http") if p.target == ports[0].target else p for p in ports
        ]
    container = pod["containers"][0]
    container["ports"] = [{"containerPort": n} for n in dict.fromkeys(p.target for p in ports)]
    front = network.add_services(name, at, ports, into)
    spec = {"selector": {"matchLabels": network.selector(name)}, "template": _template(name, pod)}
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
    into.add(kind, own, at, metadata=_metadata(at, {}), spec=spec)
    if extra["hosts"].given:
        extension.add_ingress(own, extra["hosts"], front, ports[0].target, into)
    if extra["autoscale"].given:
        target = {"apiVersion": KINDS[kind].api_version, "kind": kind, "name": own}
        reserves_cpu = container.get("resources", {}).get("requests", {}).get("cpu", "0") != "0"
        extension.add_autoscaler(target, extra["autoscale"], into, reserves_cpu=reserves_cpu)


def _template(name: str, pod: Fields) -> Fields:
    return {"metadata": {"labels": network.selector(name)}, "spec": pod}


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
