"""Signature Version 4, in the Authorization header.

The secret access key is a token. The access key id only picks a namespace.
"""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from http import HTTPStatus
from typing import Self, TypeVar
from urllib.parse import quote

from aiohttp import web

from tidelog.services.gateway.aws.errors import AwsError
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import timestamp

T = TypeVar("T")

_ALGORITHM = "AWS4-HMAC-SHA256"
_HEADER = re.compile(
    rf"""{_ALGORITHM} \s+
    Credential=(?P<key>[^/,\s]+)/(?P<scope>\d{{8}}/[-\w]+/(?P<service>[-\w]+)/aws4_request) ,\s*
    SignedHeaders=(?P<headers>[^,\s]+) ,\s*
    Signature=(?P<signature>[0-9a-f]{{64}})""",
    re.VERBOSE | re.ASCII,
)
_SKEW_SECONDS = 15 * 60
CREDENTIALS_HINT = 'Run `eval "$(tidelog env --aws)"` to set the credentials.'


@dataclass(frozen=True)
class Signature:
    request: web.Request
    key_id: str
    scope: str
    service: str
    headers: list[str]
    digest: str

    @classmethod
    def parse(cls, request: web.Request, now: Instant) -> Self:
        """Parse and check the signature's headers, before the body is read."""
        if not (header := request.headers.get("Authorization")):
            message = f"The request is not signed with Signature Version 4. {CREDENTIALS_HINT}"
            raise AwsError("MissingAuthenticationToken", message, HTTPStatus.FORBIDDEN)
        if not (parts := _HEADER.fullmatch(header)):
            raise _incomplete(f"The Authorization header is not one of {_ALGORITHM}.")
        headers = parts["headers"].split(";")
        for name in ("host", "x-amz-target"):
            if name in request.headers and name not in headers:
                raise _incomplete(f"The header {name} must be among the SignedHeaders.")
        _check_time(request.headers.get("X-Amz-Date", ""), parts["scope"], now)
        key_id, scope, service, digest = parts.group("key", "scope", "service", "signature")
        return cls(request, key_id, scope, service, headers, digest)

    @property
    def region(self) -> str:
        return self.scope.split("/")[1]

    def signer(self, body: bytes, by_key: Mapping[bytes, T]) -> T | None:
        """The owner of whichever key made the signature."""
        request = sha256(self._canonical(body).encode(errors="surrogateescape")).hexdigest()
        signed = "\n".join((_ALGORITHM, self.request.headers["X-Amz-Date"], self.scope, request))
        for key, owner in by_key.items():
            digest = key
            for part in (*self.scope.split("/"), signed):
                digest = hmac.digest(digest, part.encode(), "sha256")
            if hmac.compare_digest(digest.hex(), self.digest):
                return owner
        return None

    def _canonical(self, body: bytes) -> str:
        request = self.request
        query = sorted((_escaped(name), _escaped(value)) for name, value in request.query.items())
        values = (
            ",".join(" ".join(value.split()) for value in request.headers.getall(name, ()))
            for name in self.headers
        )
        return "\n".join(
            (
                request.method,
                request.rel_url.raw_path,
                "&".join(map("=".join, query)),
                *map("{}:{}".format, self.headers, values),
                "",
                ";".join(self.headers),
                sha256(body).hexdigest(),
            )
        )


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def _check_time(given: str, scope: str, now: Instant) -> None:
    try:
        time = datetime.strptime(given, "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise _incomplete("The header X-Amz-Date must be a time, as 20300512T080000Z is.") from None
    if given[:8] != scope[:8]:
        raise _incomplete("The date in the Credential must be that of X-Amz-Date.")
    if abs(time - now) > _SKEW_SECONDS:
        raise AwsError(
            "RequestExpired",
            f"The request was signed over 15 minutes from Tidelog's time, {timestamp(now)}. "
            "Check both clocks.",
        )


def _incomplete(message: str) -> AwsError:
    return AwsError("IncompleteSignature", message)
