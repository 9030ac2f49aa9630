"""Finds the resources that a request selects, by kind, name, namespace and labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from http import HTTPStatus

from msgspec import Struct

from tidelog.services.gateway.access.caller import Caller
from tidelog.services.gateway.http.errors import ApiError, BadRequest, NotFound
from tidelog.services.gateway.views.kinds.table import VIEWS
from tidelog.shared.model.alarms.composite import ALARM_KINDS
from tidelog.shared.model.base import Ref, Resource, Target, Uid
from tidelog.shared.model.common.selector import Selector, parse_selector
from tidelog.shared.model.config.release import STACK_LABEL, Release, split_name
from tidelog.shared.model.kinds import KINDS_IN_ALL, Kind, find_kind
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World

DEFAULT_NAMESPACE = "default"
_MAX_SUGGESTION_CANDIDATES = 2000
_EVERYTHING = Selector()


class Query(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A route's query parameters."""


class Selection(Query, frozen=True, kw_only=True):
    resource: tuple[str, ...] = ()
    """Each is KIND or KIND/NAME."""
    namespace: str = DEFAULT_NAMESPACE
    all_namespaces: bool = False
    selector: str = ""
    target: str = ""
    """KIND/NAME, to tell apart policies or schedules that share a name."""
    ignore_not_found: bool = False


class SelectionAt(Selection, frozen=True, kw_only=True):
    at: str = ""
    """A log position, a time or an age. With none, the present."""


@dataclass(frozen=True)
class Term:
    """One KIND or KIND/NAME of a selection, validated."""

    kind: Kind
    name: str | None
    namespace: str | None
    selector: Selector = _EVERYTHING
    target: Target | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        """As in CloudWatch, `alarm` also matches composite alarms."""
        return ALARM_KINDS if self.kind.name == "Alarm" else (self.kind.name,)

    def matches_ref(self, ref: Ref) -> bool:
        return (
            ref.kind in self.kinds
            and self.name in {None, ref.name}
            and self.namespace in {None, ref.namespace}
        )

    def matches(self, resource: Resource) -> bool:
        return (
            self.matches_ref(resource.ref)
            and self.selector.matches(VIEWS[resource.kind].labels(resource))
            and (self.target is None or resource.spec.name_scope in {None, self.target})
        )


def in_namespace(selection: Selection, caller: Caller, namespace: str) -> bool:
    """With no kind named, a selection also has what is in no namespace, if the caller sees that."""
    selected = selection.all_namespaces or namespace in {selection.namespace, ""}
    return selected and caller.sees(namespace)


def terms(selection: Selection) -> list[Term]:
    if not selection.resource:
        raise BadRequest("say which resources, with resource=KIND or resource=KIND/NAME.")
    try:
        selector = parse_selector(selection.selector)
        target = _target(selection.target) if selection.target else None
        named = [each for text in selection.resource for each in _kinds_and_name(text)]
    except ValueError as error:
        raise BadRequest(str(error)) from None
    if any(name for _, name in named) and (selector.match_expressions or selection.all_namespaces):
        raise BadRequest("a name cannot go with a selector, or with all namespaces.")
    namespace = None if selection.all_namespaces else selection.namespace
    return [
        _by_stack(Term(kind, name, namespace if kind.namespaced else "", selector, target))
        for kind, name in named
    ]


def _by_stack(term: Term) -> Term:
    """`releases/shop` stands for every release of the stack, and `release/shop.v3` for one."""
    if term.kind.name == "Release" and term.name and split_name(term.name)[1] is None:
        return Term(term.kind, None, term.namespace, Selector({STACK_LABEL: term.name}))
    return term


def _kinds_and_name(text: str) -> list[tuple[Kind, str | None]]:
    if text == "all":
        return [(kind, None) for kind in KINDS_IN_ALL]
    word, slash, name = text.partition("/")
    if slash and not name:
        raise ValueError(f"{text!r} lacks a name. Write KIND/NAME.")
    return [(find_kind(word), name or None)]


def _target(text: str) -> Target:
    word, _, name = text.partition("/")
    if not name:
        raise ValueError(f"the target {text!r} is not KIND/NAME, such as asg/web.")
    return Target(find_kind(word).name, name)


def select(
    world: World, selection: Selection, gone: Mapping[Uid, Resource] | None = None
) -> list[Resource]:
    """Without duplicates, sorted by term and then name. A name may also match one in `gone`."""
    return pick(world, terms(selection), gone, ignore_not_found=selection.ignore_not_found)


def pick(
    world: World,
    wanted: Iterable[Term],
    gone: Mapping[Uid, Resource] | None = None,
    *,
    ignore_not_found: bool = False,
) -> list[Resource]:
    picked: dict[Uid, Resource] = {}
    for term in wanted:
        found = _matching(world, term)
        if term.name and not found and gone:
            found = [resource for resource in gone.values() if term.matches(resource)][-1:]
        if term.name and not found and not ignore_not_found:
            raise _not_found(world, term)
        if term.name and len(found) > 1:
            targets = " or ".join(f"--target {each.spec.target}" for each in found)
            plural = "policies" if isinstance(found[0], Policy) else "schedules"
            raise ApiError(
                HTTPStatus.CONFLICT,
                f"{len(found)} {plural} are named {term.name}. Pick one with {targets}.",
            )
        picked |= {resource.uid: resource for resource in found}
    return list(picked.values())


def single_term(selection: Selection, *kinds: str) -> Term:
    """The selection's only KIND/NAME. If `kinds` are given, it must be one of them."""
    term, *others = terms(selection)
    if stack := term.kind.name == "Release" and term.selector.match_labels.get(STACK_LABEL):
        raise BadRequest(f"name one release, as release/{stack}.v1, or say stack/{stack}.")
    if others or not term.name:
        raise BadRequest("name one resource, as KIND/NAME.")
    if kinds and term.kind.name not in kinds:
        raise BadRequest(f"this works on {' or '.join(kinds)}, and not on {term.kind.name}.")
    return term


def _matching(world: World, term: Term) -> list[Resource]:
    found: list[Resource] = []
    for kind in term.kinds:
        if term.name and term.namespace is not None:
            candidates = world.named(Resource, kind, term.namespace, term.name)
        else:
            candidates = world.of_kind(Resource, kind)
        found += sorted(filter(term.matches, candidates), key=_order)
    return found


def _order(resource: Resource) -> tuple[str, str, int]:
    if isinstance(resource, Release):
        return resource.namespace, resource.spec.stack, resource.number
    return resource.namespace, resource.name, 0


def _not_found(world: World, term: Term) -> NotFound:
    kind, name = term.kind.name, term.name or ""
    message = f'{kind.lower()} "{name}" not found'
    if term.target and term.kind.has_target:
        message += f" for {term.target}"
    if term.namespace:
        message += f" in namespace {term.namespace}"
    others = [other for each in term.kinds for other in world.of_kind(Resource, each)]
    if elsewhere := [r for r in others if r.name == name and r.namespace != term.namespace]:
        return NotFound(f"{message}. There is one in another: add -n {elsewhere[0].namespace}.")
    here = [each.name for each in others if each.namespace == term.namespace]
    if name in here:
        return NotFound(f"{message}. One of that name has another target.")
    if namesake := _workload_named(world, term):
        return NotFound(f"{message}. Did you mean {namesake.kind.lower()}/{name}?")
    names = {each.lower(): each for each in here[:_MAX_SUGGESTION_CANDIDATES]}
    near = get_close_matches(name.lower(), names, n=1)
    near = near or [each for each in names if each.startswith(name.lower())]
    return NotFound(f"{message}. Did you mean {names[near[0]]}?" if near else f"{message}.")


def _workload_named(world: World, term: Term) -> Workload | None:
    """For `logs web` or `deploy/web`, where web is a Rollout."""
    if term.kind.name not in {"Pod", "Deployment", "Rollout", "StatefulSet"}:
        return None
    here = (each for each in world.all(Workload) if each.namespace == term.namespace)
    return next((each for each in here if each.name == term.name), None)
