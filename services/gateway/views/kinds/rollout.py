"""The progress of a Deployment or a Rollout: its phase, steps, traffic weight and revisions."""

from typing import Literal, NamedTuple

from tidelog.services.gateway.views.kinds.pod import is_ready, summary
from tidelog.services.gateway.views.page import Page, field, optional, table
from tidelog.services.gateway.views.view import Json, without_blanks
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary, Recreate, percent
from tidelog.shared.rules.rollout_state import Family, Version


class RolloutPhase(NamedTuple):
    phase: Literal["Progressing", "Paused", "Healthy", "Degraded"]
    message: str


def standing(family: Family) -> RolloutPhase:
    """The phase for the current spec, even if the controller has not yet acted on that spec."""
    progress, number = family.progress, family.deployment.revision
    if family.stays_aborted:
        return RolloutPhase("Degraded", f"revision {number} is aborted: {progress.aborted}")
    if family.spec.paused and not (family.is_current and family.finished):
        return RolloutPhase("Paused", "paused until `rollout resume`")
    if not family.is_current:
        return RolloutPhase("Progressing", _not_started_message(family))
    if run := family.inconclusive:
        return RolloutPhase(
            "Paused", f"{run.ref} was inconclusive, so promote or abort: {run.summary}"
        )
    return _running_phase(family)


def _running_phase(family: Family) -> RolloutPhase:
    step, number, waiting_for = family.step, family.deployment.revision, _waiting_for(family)
    if family.progress.stalled:
        length = duration(family.spec.progress_deadline_seconds)
        return RolloutPhase(
            "Degraded", f"revision {number} made no progress for {length}: {waiting_for}"
        )
    if step:
        action = step.words(family.strategy.out_of)
        words = f"step {family.step_index + 1} of {len(family.steps)}: {action}"
        if step.pause and not family.unproven:
            return RolloutPhase("Paused", words)
        return RolloutPhase("Progressing", f"{words} ({waiting_for})" if waiting_for else words)
    if waiting_for or not family.finished:
        return RolloutPhase("Progressing", waiting_for or f"finishing revision {number}")
    return RolloutPhase("Healthy", f"revision {number} is rolled out")


def _not_started_message(family: Family) -> str:
    old = sum(not pod.finished for v in family.versions if v is not family.wanted for pod in v.pods)
    if old and isinstance(family.strategy, Recreate):
        return f"{count(old, 'old pod')} yet to stop"
    return "waiting for the latest change to start"


def _waiting_for(family: Family) -> str:
    new = family.latest
    size = new.size if new and family.step else family.deployment.requested_size.desired
    if new and new.available < size:
        return f"{new.available} of {count(size, 'updated pod')} available"
    if missing := family.missing_services:
        return f"waiting for Service/{missing[0]}"
    run = family.unproven or family.runs.get(family.run_key(family.step_index))
    if run and run.phase == "Running":
        return f"{run.ref}: {run.summary}"
    if due := family.due_for_restart:
        return f"{count(len(due), 'pod')} yet to be restarted"
    old = sum(version.active for version in family.versions if version is not new)
    if old and not family.finished and not family.step:
        return f"{count(old, 'old pod')} yet to stop"
    return ""


def strategy_name(family: Family) -> str:
    return type(family.strategy).__name__


def actual_weight(family: Family) -> int:
    """The latest version's share of traffic: the router's weight, or else its share of pods."""
    strategy, new = family.strategy, family.latest
    if new is None:
        return 0
    if not strategy.splits_traffic:
        available = sum(version.available for version in family.versions)
        return round(strategy.out_of * new.available / available) if available else 0
    steering = family.steering(next(iter(strategy.services.values())))
    if steering and steering.version == new.hash:
        return strategy.out_of
    return steering.weight if steering and steering.canary == new.hash else 0


def wanted_weight(family: Family) -> int:
    return family.weight if family.candidate or family.aborted else family.strategy.out_of


def rollout_status(family: Family) -> Json:
    """The fields that an Argo Rollout's status adds to a Deployment's."""
    current, strategy = standing(family), family.strategy
    status: Json = {
        "phase": current.phase,
        "message": current.message,
        "currentPodHash": family.latest and family.latest.hash,
        "stableRS": family.stable and family.stable.hash,
        "abort": family.aborted or None,
    }
    if isinstance(strategy, BlueGreen):
        by_field = {field: family.steering(name) for field, name in strategy.services.items()}
        selectors = {f.replace("Service", "Selector"): s.version for f, s in by_field.items() if s}
        return status | {"blueGreen": selectors}
    weight = actual_weight(family) if family.latest is not family.stable else 0
    weights = {"canary": {"weight": weight}, "stable": {"weight": strategy.out_of - weight}}
    return status | {"currentStepIndex": family.step_index, "canary": {"weights": weights}}


def rollout_cells(family: Family) -> dict[str, object]:
    return {
        "STRATEGY": strategy_name(family),
        "STATUS": standing(family).phase,
        "STEP": f"{family.step_index + bool(family.step)}/{len(family.steps)}",
        "WEIGHT": percent(actual_weight(family), family.strategy.out_of),
    }


def step_rows(family: Family) -> list[tuple[int, str, str]]:
    def state(index: int) -> str:
        if family.aborted or index > family.step_index:
            return "waiting"
        if index == family.step_index:
            return "current"
        return "done" if index < family.progress.step else "skipped"

    out_of = family.strategy.out_of
    return [(n + 1, state(n), step.words(out_of)) for n, step in enumerate(family.steps)]


def rollout_lines(family: Family) -> Page:
    current, strategy = standing(family), family.strategy
    lines = [field("Status", current.phase), field("Message", current.message)]
    if not isinstance(strategy, Canary | BlueGreen):
        return lines
    reference = family.spec.workload_ref
    return [
        *lines,
        *optional("Template From", reference and reference.target),
        *(
            field(name[0].upper() + name[1:], service)
            for name, service in strategy.services.items()
        ),
        field("SetWeight", percent(wanted_weight(family), strategy.out_of)),
        field("ActualWeight", percent(actual_weight(family), strategy.out_of)),
        *table("Steps", ("Step", "State", "Action"), step_rows(family)),
    ]


def as_progress(family: Family) -> Json:
    """All that `rollout status` and `rollout history` show."""
    current, out_of, deployment = standing(family), family.strategy.out_of, family.deployment
    newest_first = sorted(family.versions, key=lambda version: -version.revision.number)
    return {
        "kind": deployment.kind,
        "namespace": deployment.namespace,
        "name": deployment.name,
        "phase": current.phase,
        "message": current.message,
        "revision": deployment.revision if family.is_current else None,
        "strategy": strategy_name(family),
        "setWeight": 100 * wanted_weight(family) / out_of,
        "actualWeight": 100 * actual_weight(family) / out_of,
        "steps": [{"state": state, "action": words} for _, state, words in step_rows(family)],
        "analysisRuns": [
            {"name": run.name, "phase": run.phase, "summary": run.summary}
            for key, run in family.runs.items()
            if key.startswith(f"{deployment.revision}-")
        ],
        "revisions": [_revision(family, version) for version in newest_first],
    }


def _revision(family: Family, version: Version) -> Json:
    template, world = version.group.spec.template, family.world
    roles = {
        "stable": version is family.stable,
        "new": version is family.candidate,
        "aborted": family.aborted and version is family.latest,
    }
    pods = sorted(version.pods, key=lambda pod: (is_ready(world, pod), pod.name))
    return without_blanks({"changeCause": version.revision.change_cause}) | {
        "revision": version.revision.number,
        "replicaSet": version.group.name,
        "role": next((role for role, has in roles.items() if has), "old"),
        "runs": [c.image or " ".join(c.command + c.args) for c in template.spec.containers]
        if template
        else [],
        "replicas": version.size,
        "availableReplicas": version.available,
        "pods": [
            {"name": pod.name, "status": summary(world, pod), "ready": is_ready(world, pod)}
            for pod in pods
        ],
    }
