"""A release as `deploy` shows it: its progress, why it failed, and the app's addresses."""

from collections.abc import Iterator
from typing import Literal, NotRequired, TypedDict

from tidelog.services.gateway.api_types import Time
from tidelog.services.gateway.views.kinds.ingress import IngressView
from tidelog.services.gateway.views.kinds.service import service_status
from tidelog.services.gateway.views.rollout_progress import rollout_phase
from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.base import Instant, Resource, Target
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.config.release import Phase, Release
from tidelog.shared.model.document import Document
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import find_live
from tidelog.shared.rules.releases.history import last_good, siblings
from tidelog.shared.rules.releases.hooks import has_running_hook
from tidelog.shared.rules.releases.progress import Part, ReleaseState, why_unready
from tidelog.shared.rules.rollout_state import RolloutState

PartState = Literal["Waiting", "Progressing", "Ready", "Failed"]


class ReleaseChange(TypedDict):
    resource: str
    change: Literal["created", "configured", "deleted"]
    detail: str


class ReleasePart(TypedDict):
    resource: str
    hook: bool
    state: PartState
    message: str


class FailedPod(TypedDict):
    name: str
    uid: str
    container: str


class Address(TypedDict):
    """One that does not listen has a `problem`, and an empty `url` and `address`."""

    resource: str
    url: str
    address: str
    problem: NotRequired[str]


class ReleaseProgress(TypedDict):
    stack: str
    namespace: str
    number: int
    name: str
    who: str
    created: Time
    ended: Time | None
    phase: Phase
    finished: bool
    current: bool
    rollbackTo: int | None
    message: str
    reason: str
    failedResource: str | None
    failedPod: FailedPod | None
    returnedTo: int | None
    changes: list[ReleaseChange]
    workloads: list[ReleasePart]
    addresses: list[Address]


def release_progress(world: World, release: Release, now: Instant) -> ReleaseProgress:
    spec, failure = release.spec, release.failure
    is_current = release is last_good(siblings(world, release))
    failed_pod = None
    if failure and (pod := failure.pod):
        failed_pod = FailedPod(name=pod.name, uid=pod.uid, container=failure.container)
    return {
        "stack": spec.stack,
        "namespace": release.namespace,
        "number": spec.number,
        "name": release.name,
        "who": spec.who,
        "created": timestamp(release.created),
        "ended": None if release.ended is None else timestamp(release.ended),
        "phase": release.phase,
        "finished": release.finished,
        "current": is_current,
        "rollbackTo": spec.rollback_to,
        "message": release_message(world, release),
        "reason": failure.message if failure else "",
        "failedResource": str(failure.resource) if failure and failure.resource else None,
        "failedPod": failed_pod,
        "returnedTo": release.returns_to,
        "changes": [
            {"resource": str(each.resource), "change": each.verb, "detail": each.detail}
            for each in spec.changes
        ],
        "workloads": list(_parts(ReleaseState(world, release, now))),
        "addresses": _addresses(world, release, now) if is_current else [],
    }


def release_message(world: World, release: Release) -> str:
    if failure := release.failure:
        goal = f" to release {release.returns_to}" if release.returns_to else ""
        return f"{failure.message.rstrip('.')}; {release.note or f'going back{goal}'}"
    if release.phase == "Progressing":
        return release.stage_words(release.stage)
    if release.phase == "Pending":
        active = next((each for each in siblings(world, release) if each.is_active), None)
        if active and has_running_hook(world, active):
            return f"waiting for the hook of release {active.number} to end"
        return "waiting to start"
    goal = f"back on release {release.spec.rollback_to}" if release.spec.rollback_to else "released"
    return release.note or goal


def _parts(state: ReleaseState) -> Iterator[ReleasePart]:
    release = state.release
    watched = {part.target: part for part in state.parts} if release.is_active else {}
    for index, stage in enumerate(release.spec.stages):
        is_hook = stage.purpose == "Hook"
        for each in release.documents_of(stage) if is_hook or stage.purpose == "Workloads" else ():
            if each.kind != "Service":
                target = Target(each.kind, each.name)
                status, message = _part(state, each, index, watched.get(target))
                yield {
                    "resource": str(target),
                    "hook": is_hook,
                    "state": status,
                    "message": message,
                }


def _part(  # noqa: PLR0911
    state: ReleaseState, document: Document, stage: int, part: Part | None
) -> tuple[PartState, str]:
    release, is_hook = state.release, document.kind == "Job"
    failure = release.failure
    if failure and failure.resource == Target(document.kind, document.name):
        return "Failed", failure.message
    if stage > release.applied_stage:
        return "Waiting", "not reached" if release.finished or failure else "waiting for its turn"
    if part and not part.ready:
        return "Progressing", _waiting_for(state, document, part)
    if is_hook:
        return "Ready", "completed" if stage < release.stage or part else "was started"
    if not state.is_changed(document):
        return "Ready", "unchanged"
    if failure and release.awaits_registry:
        return "Progressing", "going back"
    if failure and release.returns_to:
        return "Ready", f"rolled back to release {release.returns_to}"
    if stage == release.stage and release.finished:
        return "Waiting", "not finished"
    return "Ready", _rolled_out(state, document)


def _rolled_out(state: ReleaseState, document: Document) -> str:
    live = find_live(state.world, document)
    if live and (evidence := _evidence(state, live)):
        return f"rolled out ({evidence})"
    if state.release.finished or not isinstance(live, Workload) or live.size.desired:
        return "rolled out"
    return f"{'rolled out' if isinstance(live, Deployment) else 'applied'}, with no replicas"


def _evidence(state: ReleaseState, rollout: Resource) -> str:
    """What the last analysis that it passed in this release showed."""
    began, ended = state.release.applied, state.release.ended or state.now
    runs = state.world.children(AnalysisRun, rollout.uid)
    own = (run for run in runs if run.applied > began and run.created <= ended)
    passed = [run for run in own if run.phase == "Successful"]
    return max(passed, key=lambda run: run.applied).summary if passed else ""


def _waiting_for(state: ReleaseState, document: Document, part: Part) -> str:
    live, why = find_live(state.world, document), why_unready(part.pods)
    if isinstance(live, Deployment):
        return rollout_phase(RolloutState(state.world, live, state.now)).message + why
    if isinstance(live, Workload):
        ready = sum(pod.ready and pod.active for pod in part.pods or state.world.pods_of(live))
        return f"{ready} of {count(live.size.desired, 'pod')} ready{why}"
    failed = sum(pod.status.phase == "Failed" for pod in part.pods)
    return (f"running, after {count(failed, 'failed pod')}" if failed else "running") + why


def _addresses(world: World, release: Release, now: Instant) -> list[Address]:
    """Its Ingresses and published Services or, if it has none, its other Services."""
    live = [find_live(world, each) for each in release.spec.documents]
    ingresses = (each for each in live if isinstance(each, Ingress))
    found = [address for each in ingresses for address in ingress_addresses(world, each, now)]
    services = [each for each in live if isinstance(each, Service)]
    public = [
        each
        for each in services
        if each.spec.service_type != "ClusterIP" or any(port.node_port for port in each.spec.ports)
    ]
    shown = public if public or found else services
    return found + [address for each in shown for address in service_addresses(world, each)]


def ingress_addresses(world: World, ingress: Ingress, now: Instant) -> Iterator[Address]:
    status, name = IngressView(world, ingress, now).status(), str(ingress.ref)
    if "address" not in status:
        yield Address(resource=name, url="", address="", problem=status.get("message", "pending"))
        return
    certificates = (each for each in status.get("certificates", ()) if each["state"] == "Valid")
    secure = {host for each in certificates for host in each.get("hosts", ())}
    routes = dict.fromkeys((key.host, key.path or "/") for key, _, _ in ingress.routes)
    for host, path in routes or [("", "/")]:  # It may have only a default backend.
        scheme = "https" if host in secure and "httpsAddress" in status else "http"
        address = status["httpsAddress" if scheme == "https" else "address"]
        own, _, port = address.rpartition(":")
        port = "" if (scheme, port) in {("http", "80"), ("https", "443")} else f":{port}"
        yield Address(resource=name, url=f"{scheme}://{host or own}{port}{path}", address=address)


def service_addresses(world: World, service: Service) -> Iterator[Address]:
    for port in service_status(world, service).get("ports", ()):
        if address := port.get("address"):
            url = f"{port['protocol'].lower()}://{address}"
            yield Address(resource=str(service.ref), url=url, address=address)
        elif problem := port.get("problem"):
            yield Address(resource=str(service.ref), url="", address="", problem=problem)
