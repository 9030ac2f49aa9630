"""`token create`. Tokens are listed and deleted as any resource is."""

import re
from typing import TypedDict

from tidelog.services.gateway.access.tokens import new_token
from tidelog.services.gateway.http.errors import BadRequest
from tidelog.services.gateway.http.idempotency import forward_command, outcome
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.views.selection import DEFAULT_NAMESPACE, Query
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.common.formatting import parse_duration, timestamp
from tidelog.shared.model.config.token import Role
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Apply

_MAX_DAYS = 36500
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"


class TokenQuery(Query, frozen=True, kw_only=True):
    name: str
    role: Role
    namespace: str | None = None
    """Confines `read` or `deploy`. A `deploy` token always has one, by default `default`."""
    expires: str = ""
    """How long it lasts, such as 90d or 12h. With none, until it is revoked."""


class NewToken(TypedDict):
    """`token` is shown only here."""

    name: str
    token: str
    role: Role
    namespace: str | None
    expires: str | None


async def create_token(call: Call, query: TokenQuery) -> NewToken:
    for name in (query.name, query.namespace):
        if name is not None and not re.fullmatch(_DNS_LABEL, name):
            raise BadRequest(
                f"{quote(name)} is not a valid name. Use 1-63 lower-case letters, digits or '-'."
            )
    if query.namespace and query.role not in {"read", "deploy"}:
        raise BadRequest(f"only read and deploy can be confined to a namespace, not {query.role}.")
    namespace = query.namespace or (DEFAULT_NAMESPACE if query.role == "deploy" else "")
    expires = call.state.backend.clock() + _lifetime(query.expires) if query.expires else None
    token, spec = new_token(call.state.config.token, query.role, namespace, expires)
    documents = (Document("Token", "", query.name, spec),)
    # A retry is a new command: the first one's answer would vouch for a token that was not stored.
    answer = await forward_command(
        call, lambda _, sender: Apply(documents, only_create=True, **sender), part=f" {spec.hash}"
    )
    outcome(answer, lambda remark: f"{remark.message}. Revoke it first, or pick another name.")
    return {
        "name": query.name,
        "token": token,
        "role": query.role,
        "namespace": namespace or None,
        "expires": timestamp(expires) if expires else None,
    }


def _lifetime(text: str) -> float:
    seconds = parse_duration(text, allow_days=True)
    if not seconds or seconds > _MAX_DAYS * 86400:
        raise BadRequest(f"{quote(text)} is not a lifetime. Write one such as 12h or 90d.")
    return seconds
