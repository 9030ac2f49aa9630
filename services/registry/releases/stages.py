"""The order of a release: what the hooks need, the hooks, workloads with a canary, the rest."""

from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from graphlib import CycleError, TopologicalSorter

from tidelog.shared.model.config.release import DEPENDS_ON, Stage
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log.answers import Refused, Remark
from tidelog.shared.model.network.service import ServiceSpec
from tidelog.shared.model.workloads.deployment import DeploymentSpec
from tidelog.shared.rules.documents import Key, key_of
from tidelog.shared.rules.pinning import own_template
from tidelog.shared.rules.releases import hooks

_READ_BY_PODS = {
    "AnalysisTemplate",
    "ClusterAnalysisTemplate",
    "ConfigMap",
    "LaunchConfiguration",
    "LaunchTemplate",
    "MachineImage",
    "Namespace",
    "PersistentVolumeClaim",
    "Secret",
    "Settings",
}
RUN_ONCE = {"Job", "Pod"}
"""Kinds that a rollback never starts."""

Graph = dict[int, list[int]]
"""What each workload and hook starts after, all by their indexes among the documents."""


def runs_once(document: Document) -> bool:
    return document.kind in RUN_ONCE


def plan_stages(
    documents: Sequence[Document],
    existing: AbstractSet[Key],
    due: Sequence[int],
    *,
    is_rollback: bool,
) -> tuple[Stage, ...]:
    """`due` are the hooks to run. A rollback has no canary, and no Watch stage."""
    waves = _waves(documents, existing, due, is_rollback=is_rollback)
    first = [i for i, each in enumerate(documents) if each.kind in _READ_BY_PODS]
    for index, each in enumerate(documents):
        if isinstance(each.spec, ServiceSpec):
            # A changed Service must not cut off the old version while a hook can still fail.
            own = (w for w in waves if any(_selects(each, documents[i]) for i in w))
            (next(own, first) if key_of(each) in existing else first).append(index)
    placed = {*first, *(index for wave in waves for index in wave)}
    left_for_finish = {"CronJob", "Stack", *(RUN_ONCE if is_rollback else ())}
    rest = [
        index
        for index, each in enumerate(documents)
        if index not in placed and each.kind not in left_for_finish and not hooks.is_hook(each)
    ]
    stages = [
        Stage("Configure", tuple(first)),
        *(Stage("Hook" if wave[0] in due else "Workloads", tuple(wave)) for wave in waves),
        Stage("Configure", tuple(rest)),
    ]
    watch = [] if is_rollback else [Stage("Watch")]
    return (*(each for each in stages if each.documents), *watch, Stage("Finish"))


def _waves(
    documents: Sequence[Document],
    existing: AbstractSet[Key],
    due: Sequence[int],
    *,
    is_rollback: bool,
) -> list[list[int]]:
    """Groups of workloads that start together, and hooks, which each run alone."""
    graph = _dependencies(documents, due)
    new = {index for index in graph if key_of(documents[index]) not in existing}
    # As in Compose, depends-on orders only a first start, unless a hook is concerned.
    first_start = {i: [j for j in needs if {i, j} & new] for i, needs in graph.items()}
    canaries = [] if is_rollback else [index for index in graph if _has_canary(documents[index])]
    waves: list[list[int]] = []

    def add(goals: Iterable[int], edges: Graph) -> None:
        placed = {index for wave in waves for index in wave}
        for layer in _layers(goals, edges, placed):
            waves.extend(filter(None, [[index for index in layer if index not in due]]))
            waves.extend([index] for index in layer if index in due)

    for hook in sorted(due, key=lambda index: hooks.weight(documents[index])):
        add([hook], graph)
    add(canaries, first_start)
    add(graph, first_start)
    return waves


def _layers(goals: Iterable[int], edges: Graph, placed: set[int]) -> list[list[int]]:
    """The goals and all that they need, less what is placed. Each layer needs only earlier ones."""
    needed: Graph = {}
    queue = list(goals)
    for index in queue:
        if index not in needed and index not in placed:
            needed[index] = [each for each in edges[index] if each not in placed]
            queue += needed[index]
    sorter, layers = TopologicalSorter(needed), []
    sorter.prepare()
    while layer := sorted(sorter.get_ready()):
        layers.append(layer)
        sorter.done(*layer)
    return layers


def _dependencies(documents: Sequence[Document], due: Sequence[int]) -> Graph:
    nodes = [i for i, each in enumerate(documents) if KINDS[each.kind].is_workload or i in due]
    by_name: dict[str, list[int]] = {each.name: [] for each in documents}
    for index in nodes:
        by_name[documents[index].name].append(index)
    graph: Graph = {}
    for index in nodes:
        text = documents[index].annotations.get(DEPENDS_ON, "")
        names = [name.strip() for name in text.split(",") if name.strip()]
        if unknown := [name for name in names if name not in by_name]:
            problem = f"{DEPENDS_ON} names {unknown[0][:80]}, which is not in these files"
            raise Refused(Remark(f"{problem}. Correct it", index, "metadata.annotations"))
        graph[index] = [other for name in names for other in by_name[name]]
    stores = [
        i for i in nodes if i not in due and not graph[i] and _is_data_store(documents, i, due)
    ]
    graph |= {hook: stores for hook in due if DEPENDS_ON not in documents[hook].annotations}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(documents[index].name for index in reversed(error.args[1]))
        message = f"{DEPENDS_ON} has a cycle, {cycle[:200]}. Break it"
        raise Refused(Remark(message, error.args[1][0], "metadata.annotations")) from None
    return graph


def _is_data_store(documents: Sequence[Document], index: int, due: Sequence[int]) -> bool:
    """Whether it keeps data, and is not the app that the hooks migrate, which has their image."""
    template = own_template(documents[index].spec)
    keeps_data = documents[index].kind == "StatefulSet" or (template and template.spec.writes_data)
    own = _images(documents[index])
    return bool(keeps_data) and all(own.isdisjoint(_images(documents[hook])) for hook in due)


def _images(document: Document) -> set[str]:
    template = own_template(document.spec)
    return {each.image for each in template.spec.containers if each.image} if template else set()


def _has_canary(document: Document) -> bool:
    return isinstance(document.spec, DeploymentSpec) and document.spec.strategy.has_checks


def _selects(service: Document, workload: Document) -> bool:
    assert isinstance(service.spec, ServiceSpec)
    template, selector = own_template(workload.spec), service.spec.selector
    selects = template and selector and selector.items() <= template.metadata.labels.items()
    return bool(selects) and workload.kind != "Job"
