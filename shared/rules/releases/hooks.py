"""Which Jobs are hooks, as Argo CD and Helm mark them, and whether one is running."""

from tidelog.shared.model.base import Ref
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.document import Document
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.world import World

_ANNOTATIONS = ("argocd.argoproj.io/hook", "helm.sh/hook")
_WEIGHTS = ("argocd.argoproj.io/sync-wave", "helm.sh/hook-weight")
_BEFORE = {"PreSync", "pre-install", "pre-upgrade"}
_WITH_THE_REST = {"Sync", "PostSync", "post-install", "post-upgrade"}


def _phases(document: Document) -> set[str]:
    given = (document.annotations.get(key, "") for key in _ANNOTATIONS)
    return {word.strip() for text in given for word in text.split(",")} - {""}


def is_hook(document: Document) -> bool:
    return document.kind == "Job" and not _BEFORE.isdisjoint(_phases(document))


def is_due(hook: Document, *, first: bool) -> bool:
    return not _phases(hook).isdisjoint({"PreSync", "pre-install" if first else "pre-upgrade"})


def is_for_another_time(document: Document) -> bool:
    """Whether it is a hook of something else, such as Helm's pre-delete, and so must not run."""
    phases = _phases(document) if document.kind in {"Job", "Pod"} else set()
    return bool(phases) and phases.isdisjoint(_BEFORE | _WITH_THE_REST)


def weight(hook: Document) -> int:
    text = next(filter(None, map(hook.annotations.get, _WEIGHTS)), "")[:10]
    return int(text) if text.removeprefix("-").isdecimal() else 0


def has_running_hook(world: World, release: Release) -> bool:
    return any(_is_running(world, ref) for ref in release.hooks)


def _is_running(world: World, ref: Ref) -> bool:
    """Its pods outlive a deleted Job, and a Job between two tries has none."""
    job = world.get(Job, ref.uid)
    if job and job.outcome is None and not (job.spec.suspend and job.started is None):
        return True
    return not all(pod.finished for pod in world.children(Pod, ref.uid))
