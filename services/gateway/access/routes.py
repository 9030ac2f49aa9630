"""Which roles may call a route, and what a caller that is confined to a namespace may ask of it."""

from enum import Enum, auto
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tidelog.services.gateway.http.errors import Forbidden
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.views.by_name import is_bare_name
from tidelog.services.gateway.views.selection import Selection, terms
from tidelog.shared.model.config.token import Role

S = TypeVar("S", bound=Struct)


class Access(Enum):
    """Who may call a route, besides an admin, who may call every one."""

    ANYONE = auto()
    """Public, or the handler checks a credential of its own."""
    PUBLISH = auto()
    """The role `metrics`."""
    READ = auto()
    """The role `read`, if it is not confined. The route runs nothing, and shows no credential."""
    READ_NAMESPACE = auto()
    """`read` and `deploy`: the route shows only the namespace of its query, or of its {uid}."""
    SIGNED_IN = auto()
    """`read` and `deploy`: the route shows only what `call.caller.sees`."""
    DEPLOY = auto()
    """`deploy`, in its namespace. Each command is checked too."""
    ADMIN = auto()


_ROLES: dict[Access, set[Role]] = {
    Access.PUBLISH: {"metrics"},
    Access.READ: {"read"},
    Access.READ_NAMESPACE: {"read", "deploy"},
    Access.SIGNED_IN: {"read", "deploy"},
    Access.DEPLOY: {"deploy"},
}


def require_role(call: Call, access: Access) -> None:
    caller = call.caller
    if access is Access.ANYONE or caller.role == "admin":
        return
    if caller.role not in _ROLES.get(access, ()) or (access is Access.READ and caller.namespace):
        raise caller.refusal()


def in_own_namespace(call: Call, access: Access, query: S) -> S:
    """A confined caller's query is about its own namespace, unless it names another."""
    is_unset = getattr(query, "namespace", None) and "namespace" not in call.request.query
    if call.caller.namespace and is_unset and access in {Access.READ_NAMESPACE, Access.DEPLOY}:
        return replace(query, namespace=call.caller.namespace)
    return query


def require_own_namespace(call: Call, access: Access, query: object, *, has_files: bool) -> None:
    caller = call.caller
    if not caller.namespace or access not in {Access.READ_NAMESPACE, Access.DEPLOY}:
        return
    if uid := call.request.match_info.get("uid"):
        known = call.state.history.known(uid)
        caller.require_namespace(known.namespace if known else None)
        return
    if getattr(query, "all_namespaces", False):
        caller.require_namespace(None)
    # `why` also takes a name with no kind, and then checks what it finds.
    by_name = call.request.path.endswith("/why")
    if isinstance(query, Selection) and query.resource and not (by_name and is_bare_name(query)):
        for kind in (term.kind for term in terms(query) if not term.kind.namespaced):
            raise Forbidden(
                f"{caller} is for the namespace {caller.namespace}, and {kind.plural} are in none."
            )
    # Files name their own namespaces, and each command is checked anyway.
    if "namespace" in call.request.query or not (has_files and access is Access.DEPLOY):
        caller.require_namespace(getattr(query, "namespace", None))
