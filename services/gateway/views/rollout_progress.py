"""The progress of a Deployment or a Rollout: its phase, steps, traffic weight and revisions."""

from typing import Literal, NamedTuple

from tidelog.services.gateway.views.kinds.pod import is_ready, pod_summaries
from tidelog.services.gateway.views.page import Page, field, optional, table
from tidelog.services.gateway.views.pod_template import images_or_commands
from tidelog.services.gateway.views.view import Json, without_blanks
from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary, Recreate, percent
from tidelog.shared.rules.rollout_state import RolloutState, Version


class RolloutPhase(NamedTuple):
    phase: Literal["Progressing", "Paused", "Healthy", "Degraded"]
    message: str


def rollout_phase(rollout: RolloutState) -> RolloutPhase:
    """The phase for the current spec, even if the controller has not yet acted on that spec."""
    progress, number = rollout.progress, rollout.deployment.revision
    if rollout.stays_aborted:
        return RolloutPhase("Degraded", f"revision {number} is aborted: {progress.aborted}")
    if rollout.spec.paused and not (rollout.is_current and rollout.finished):
        return RolloutPhase("Paused", "paused until `rollout resume`")
    if not rollout.is_current:
        return RolloutPhase("Progressing", _not_started_message(rollout))
    if run := rollout.inconclusive:
        return RolloutPhase(
            "Paused", f"{run.ref} was inconclusive, so promote or abort: {run.summary}"
        )
    return _running_phase(rollout)


def _running_phase(rollout: RolloutState) -> RolloutPhase:
    step, number, waiting_for = rollout.step, rollout.deployment.revision, _waiting_for(rollout)
    if rollout.progress.stalled:
        length = duration(rollout.spec.progress_deadline_seconds)
        return RolloutPhase(
            "Degraded", f"revision {number} made no progress for {length}: {waiting_for}"
        )
    if rollout.under_way and rollout.idle and (idle := _idle_phase(rollout)):
        return idle
    if step:
        action = step.words(rollout.strategy.out_of)
        words = f"step {rollout.step_index + 1} of {len(rollout.steps)}: {action}"
        if step.pause and not rollout.pending_analysis:
            return RolloutPhase("Paused", words)
        return RolloutPhase("Progressing", f"{words} ({waiting_for})" if waiting_for else words)
    if waiting_for or not rollout.finished:
        return RolloutPhase("Progressing", waiting_for or f"finishing revision {number}")
    return RolloutPhase("Healthy", f"revision {number} is rolled out")


def _idle_phase(rollout: RolloutState) -> RolloutPhase | None:
    number = rollout.deployment.revision
    if rollout.idle == "Stopped" and rollout.needs_trial:
        return RolloutPhase("Progressing", f"scaled to zero, so revision {number} runs a trial pod")
    if rollout.idle == "Stopped" and (rollout.waits_for_traffic or not rollout.proven):
        return RolloutPhase("Paused", f"scaled to zero, so revision {number} waits to be scaled up")
    if not rollout.proven:
        return RolloutPhase("Progressing", f"asleep, so revision {number} runs a trial pod")
    if rollout.waits_for_traffic:
        step = f"step {rollout.step_index + 1} of {len(rollout.steps)}"
        waiting = step if rollout.step else "its analysis"
        return RolloutPhase("Paused", f"asleep, so {waiting} waits for traffic")
    return None


def _not_started_message(rollout: RolloutState) -> str:
    old = sum(
        not pod.finished for v in rollout.versions if v is not rollout.wanted for pod in v.pods
    )
    if old and isinstance(rollout.strategy, Recreate):
        return f"{count(old, 'old pod')} yet to stop"
    return "waiting for the latest change to start"


def _missing_pods(rollout: RolloutState) -> str:
    if rollout.needs_trial:
        return "its trial pod is not available"
    if (new := rollout.latest) is None:
        return ""
    size = new.size if rollout.step else rollout.deployment.requested_size.desired
    # What a lost host last said of its pods no longer counts.
    ready = sum(pod.active and is_ready(rollout.world, pod) for pod in new.pods)
    available = min(new.available, ready)
    return f"{available} of {count(size, 'updated pod')} available" if available < size else ""


def _waiting_for(rollout: RolloutState) -> str:
    new = rollout.latest
    if pods := _missing_pods(rollout):
        return pods
    if missing := rollout.missing_services:
        return f"waiting for Service/{missing[0]}"
    run = rollout.pending_analysis or rollout.runs.get(rollout.run_key(rollout.step_index))
    if run and run.phase == "Running":
        return f"{run.ref}: {run.summary}"
    if due := rollout.due_for_restart:
        return f"{count(len(due), 'pod')} yet to be restarted"
    old = sum(version.active for version in rollout.versions if version is not new)
    if old and not rollout.finished and not rollout.step:
        return f"{count(old, 'old pod')} yet to stop"
    return ""


def strategy_name(rollout: RolloutState) -> str:
    return type(rollout.strategy).__name__


def actual_weight(rollout: RolloutState) -> int:
    """The latest version's share of traffic: the router's weight, or else its share of pods."""
    strategy, new = rollout.strategy, rollout.latest
    if new is None:
        return 0
    if not strategy.splits_traffic:
        available = sum(version.available for version in rollout.versions)
        return round(strategy.out_of * new.available / available) if available else 0
    steering = rollout.steering(next(iter(strategy.services.values())))
    if steering and steering.version == new.hash:
        return strategy.out_of
    return steering.weight if steering and steering.canary == new.hash else 0


def wanted_weight(rollout: RolloutState) -> int:
    return rollout.weight if rollout.candidate or rollout.aborted else rollout.strategy.out_of


def rollout_status(rollout: RolloutState) -> Json:
    """The fields that an Argo Rollout's status adds to a Deployment's."""
    current, strategy = rollout_phase(rollout), rollout.strategy
    status: Json = {
        "phase": current.phase,
        "message": current.message,
        "currentPodHash": rollout.latest and rollout.latest.hash,
        "stableRS": rollout.stable and rollout.stable.hash,
        "abort": rollout.aborted or None,
    }
    if isinstance(strategy, BlueGreen):
        by_field = {field: rollout.steering(name) for field, name in strategy.services.items()}
        selectors = {f.replace("Service", "Selector"): s.version for f, s in by_field.items() if s}
        return status | {"blueGreen": selectors}
    weight = actual_weight(rollout) if rollout.latest is not rollout.stable else 0
    weights = {"canary": {"weight": weight}, "stable": {"weight": strategy.out_of - weight}}
    return status | {"currentStepIndex": rollout.step_index, "canary": {"weights": weights}}


def rollout_cells(rollout: RolloutState) -> dict[str, object]:
    return {
        "STRATEGY": strategy_name(rollout),
        "STATUS": rollout_phase(rollout).phase,
        "STEP": f"{rollout.step_index + bool(rollout.step)}/{len(rollout.steps)}",
        "WEIGHT": percent(actual_weight(rollout), rollout.strategy.out_of),
    }


def step_rows(rollout: RolloutState) -> list[tuple[int, str, str]]:
    """An aborted rollout's steps show how far it got, and not that a retry would begin again."""
    progress = rollout.progress

    def state(index: int) -> str:
        if rollout.stays_aborted:
            if index < progress.step:
                return "done"
            if progress.skip_steps:
                return "skipped"
            return "failed" if index == progress.step else "unreached"
        if rollout.aborted or index > rollout.step_index:
            return "waiting"
        if index == rollout.step_index:
            return "current"
        return "done" if index < progress.step else "skipped"

    out_of = rollout.strategy.out_of
    return [(n + 1, state(n), step.words(out_of)) for n, step in enumerate(rollout.steps)]


def rollout_lines(rollout: RolloutState) -> Page:
    current, strategy = rollout_phase(rollout), rollout.strategy
    lines = [field("Status", current.phase), field("Message", current.message)]
    if not isinstance(strategy, Canary | BlueGreen):
        return lines
    reference = rollout.spec.workload_ref
    return [
        *lines,
        *optional("Template From", reference and reference.target),
        *(
            field(name[0].upper() + name[1:], service)
            for name, service in strategy.services.items()
        ),
        field("SetWeight", percent(wanted_weight(rollout), strategy.out_of)),
        field("ActualWeight", percent(actual_weight(rollout), strategy.out_of)),
        *table("Steps", ("Step", "State", "Action"), step_rows(rollout)),
    ]


def current_runs(rollout: RolloutState) -> list[AnalysisRun]:
    """The analysis runs of the latest revision."""
    prefix = f"{rollout.deployment.revision}-"
    return [run for key, run in rollout.runs.items() if key.startswith(prefix)]


def as_progress(rollout: RolloutState) -> Json:
    """All that `rollout status` and `rollout history` show."""
    current, out_of, deployment = (
        rollout_phase(rollout),
        rollout.strategy.out_of,
        rollout.deployment,
    )
    newest_first = sorted(rollout.versions, key=lambda version: -version.revision.number)
    return {
        "kind": deployment.kind,
        "namespace": deployment.namespace,
        "name": deployment.name,
        "phase": current.phase,
        "message": current.message,
        "revision": deployment.revision if rollout.is_current else None,
        "scaledToZero": rollout.idle == "Stopped",
        "strategy": strategy_name(rollout),
        "setWeight": 100 * wanted_weight(rollout) / out_of,
        "actualWeight": 100 * actual_weight(rollout) / out_of,
        "steps": [_step(state, words) for _, state, words in step_rows(rollout)],
        "analysisRuns": [
            {"name": run.name, "phase": run.phase, "summary": run.summary}
            for run in current_runs(rollout)
        ],
        "revisions": [_revision(rollout, version) for version in newest_first],
    }


def _step(state: str, action: str) -> Json:
    """Clients of 0.1.0 know four states, so a step that an abort left unfinished is `waiting`."""
    step: Json = {"state": "waiting" if state in {"failed", "unreached"} else state}
    return step | {"action": action} | ({"failed": True} if state == "failed" else {})


def _revision(rollout: RolloutState, version: Version) -> Json:
    template, world = version.group.spec.template, rollout.world
    roles = {
        "stable": version is rollout.stable,
        "new": version is rollout.candidate,
        "aborted": rollout.aborted and version is rollout.latest,
    }
    pods = sorted(version.pods, key=lambda pod: (is_ready(world, pod), pod.name))
    return without_blanks({"changeCause": version.revision.change_cause}) | {
        "revision": version.revision.number,
        "replicaSet": version.group.name,
        "role": next((role for role, has in roles.items() if has), "old"),
        "runs": images_or_commands(template),
        "replicas": version.size,
        "availableReplicas": version.available,
        "pods": pod_summaries(world, pods),
    }
