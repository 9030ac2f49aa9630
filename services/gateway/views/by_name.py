"""Finds the resource that a name means without its kind."""

from http import HTTPStatus

from tidelog.services.gateway.http.errors import ApiError, BadRequest, NotFound
from tidelog.services.gateway.views.selection import Selection
from tidelog.services.replay.past import Moment
from tidelog.shared.model.base import Ref, Resource
from tidelog.shared.model.kinds import KINDS, is_kind


def is_bare_name(selection: Selection) -> bool:
    return len(selection.resource) == 1 and "/" not in selection.resource[0]


def find_by_name(moment: Moment, name: str, namespace: str, *, anywhere: bool) -> Ref:
    """A workload comes before the Service and the autoscaler that share its name.

    With `anywhere`, other namespaces are tried if this one has no such name.
    """
    live = [each for each in moment.world.resources.values() if each.name == name]
    gone = [each for each in moment.history.gone.values() if each.name == name]
    ranked = [
        ((is_gone, each.namespace not in {namespace, ""}, _rank(each)), each.ref)
        for is_gone, resources in enumerate((live, gone))
        for each in resources
        if anywhere or each.namespace in {namespace, ""}
    ]
    # An app's Namespace and its token often have its name, but it is the app that has a history.
    ranked = [each for each in ranked if each[1].kind not in {"Namespace", "Token"}] or ranked
    if not ranked and is_kind(name):
        raise BadRequest("name one resource, as KIND/NAME.")
    if not ranked:
        where = "" if anywhere else f" in namespace {namespace}"
        raise NotFound(f'nothing is named "{name}"{where}. `tidelog get all -A` lists what runs.')
    best = min(rank for rank, _ in ranked)
    choices = {_words(ref, namespace): ref for rank, ref in ranked if rank == best}
    if len(choices) > 1:
        listed = " or ".join(sorted(choices))
        raise ApiError(HTTPStatus.CONFLICT, f'several resources are named "{name}". Say {listed}.')
    return next(iter(choices.values()))


def _rank(resource: Resource) -> int:
    runs_pods = KINDS[resource.kind].is_workload or resource.kind in {"CronJob", "Job", "Pod"}
    return 0 if runs_pods else 1 if resource.kind == "Stack" else 2


def _words(ref: Ref, namespace: str) -> str:
    where = "" if ref.namespace in {namespace, ""} else f" -n {ref.namespace}"
    return f"{ref.kind.lower()}/{ref.name}{where}"
