"""An ACME client (RFC 8555). It asks for HTTP-01 challenges, and leaves HAProxy to answer them."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from tidelog.services.router.acme.keys import AccountKey, CertificateKey
from tidelog.shared.config import Acme
from tidelog.shared.model.base import Seconds, Value
from tidelog.shared.model.config.resources import Issued
from tidelog.shared.version import VERSION

LOOPBACK_ONLY = "TIDELOG_ACME_LOOPBACK_ONLY"
"""With this variable set, no request leaves the machine. Every test has it."""

_REQUEST_SECONDS = 30
_POLL_SECONDS = 1.0
_NONCE_ATTEMPTS = 20
_MESSAGE_LENGTH = 500
_LONGEST_RETRY_AFTER: Seconds = 30 * 86400

T = TypeVar("T")


class AcmeError(Exception):
    def __init__(self, message: str, *, refused: bool, retry_after: Seconds = 0) -> None:
        printable = "".join(each if each.isprintable() else " " for each in message)
        super().__init__(printable[:_MESSAGE_LENGTH].rstrip(". "))
        self.refused = refused
        """Whether the attempt may count against the authority's rate limits."""
        self.retry_after = retry_after


class Bundle(NamedTuple):
    chain: bytes
    key: bytes
    issued: Issued


class _Directory(Value):
    new_nonce: str
    new_account: str
    new_order: str


class _Problem(Value):
    type: str = ""
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.type.rpartition(':')[2]}: {self.detail}"


class _Account(Value):
    contact: list[str] | None = None


class _Challenge(Value):
    type: str
    url: str
    status: str
    error: _Problem | None = None


class _Authorization(Value):
    status: str
    challenges: tuple[_Challenge, ...] = ()


class _Order(Value):
    status: str
    authorizations: tuple[str, ...]
    finalize: str
    certificate: str = ""
    error: _Problem | None = None


class _Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def read(self, kind: type[T]) -> T:
        return msgspec.json.decode(self.body, type=kind)

    @property
    def problem(self) -> _Problem:
        with suppress(ValueError, msgspec.DecodeError):
            if (problem := self.read(_Problem)).type:
                return problem
        return _Problem("error", f"the authority answered with status {self.status}")

    @property
    def retry_after(self) -> Seconds:
        """The header holds either seconds or a date."""
        given, seconds = self.headers.get("Retry-After", ""), 0.0
        with suppress(ValueError, OverflowError):
            if given.isdecimal():
                seconds = float(given)
            else:
                seconds = parsedate_to_datetime(given).timestamp() - time.time()
        return min(max(seconds, 0), _LONGEST_RETRY_AFTER)


class AcmeAuthority:
    def __init__(self, acme: Acme, key_file: Path) -> None:
        self.directory = acme.directory
        self._acme, self._key_file = acme, key_file

    @cached_property
    def _key(self) -> AccountKey:
        return AccountKey(self._key_file)

    @property
    def thumbprint(self) -> str:
        return self._key.thumbprint

    async def order(self, hosts: Sequence[str], timeout: Seconds) -> Bundle:
        """Get one certificate for all the hosts, or raise AcmeError."""
        async with aiohttp.ClientSession(
            headers={"User-Agent": f"tidelog/{VERSION}"},
            timeout=aiohttp.ClientTimeout(_REQUEST_SECONDS),
        ) as session:
            client = _Client(session, self._acme, self._key)
            try:
                async with asyncio.timeout(timeout):
                    return await client.order(hosts)
            except (aiohttp.ClientError, OSError) as error:
                problem = f"did not answer: {str(error) or 'it timed out'}"
            except AcmeError:
                raise
            except Exception as error:  # noqa: BLE001 - no answer may stop the router
                problem = f"gave an answer that is not ACME: {error}"
            raise AcmeError(f"{self.directory} {problem}", refused=client.has_ordered)


class _Client:
    def __init__(self, session: aiohttp.ClientSession, acme: Acme, key: AccountKey) -> None:
        self.has_ordered = False
        self._session, self._acme, self._key = session, acme, key
        self._signer: dict[str, Any] = {"jwk": key.jwk}
        self._nonce = ""
        self._directory: _Directory

    async def order(self, hosts: Sequence[str]) -> Bundle:
        reply = self._checked(await self._request("GET", self._acme.directory))
        self._directory = reply.read(_Directory)
        await self._register()
        self.has_ordered = True
        identifiers = [{"type": "dns", "value": host} for host in hosts]
        placed = await self._post(self._directory.new_order, {"identifiers": identifiers})
        url = placed.headers["Location"]
        for authorization in placed.read(_Order).authorizations:
            await self._validate(authorization)
        key, current = CertificateKey(), (await self._poll(url, "pending")).read(_Order)
        if current.status == "ready":
            finalizing = await self._post(current.finalize, {"csr": key.request(hosts)})
            await asyncio.sleep(finalizing.retry_after)
            current = (await self._poll(url, "processing")).read(_Order)
        if current.status != "valid":
            raise AcmeError(str(current.error or f"the order is {current.status}"), refused=True)
        chain = (await self._post(current.certificate)).body
        issued = Issued(self._acme.directory, tuple(hosts), *key.validity(chain))
        return Bundle(chain, key.pem, issued)

    async def _register(self) -> None:
        """For a key that it knows, the authority returns the account unchanged."""
        contact = [f"mailto:{self._acme.email}"] if self._acme.email else []
        wanted = {"termsOfServiceAgreed": True, "contact": contact}
        reply = await self._post(self._directory.new_account, wanted)
        self._signer = {"kid": reply.headers["Location"]}
        if contact and reply.status == HTTPStatus.OK and reply.read(_Account).contact != contact:
            await self._post(reply.headers["Location"], {"contact": contact})

    async def _validate(self, url: str) -> None:
        authorization = (await self._post(url)).read(_Authorization)
        if authorization.status == "pending":
            offered = {each.type: each for each in authorization.challenges}
            if not (challenge := offered.get("http-01")):
                raise AcmeError("the authority offers no HTTP-01 challenge", refused=True)
            if challenge.status == "pending":
                await self._post(challenge.url, {})
            authorization = (await self._poll(url, "pending", "processing")).read(_Authorization)
        if authorization.status != "valid":
            errors = (str(each.error) for each in authorization.challenges if each.error)
            raise AcmeError(next(errors, f"validation is {authorization.status}"), refused=True)

    async def _poll(self, url: str, *unfinished: str) -> _Reply:
        while True:
            reply = await self._post(url)
            if reply.read(dict)["status"] not in unfinished:
                return reply
            await asyncio.sleep(reply.retry_after or _POLL_SECONDS)

    async def _post(self, url: str, payload: object = None) -> _Reply:
        """An authority may reject any nonce, and then sends another with its answer."""
        for _ in range(_NONCE_ATTEMPTS):
            if not self._nonce:
                self._checked(await self._request("HEAD", self._directory.new_nonce))
            signed = self._key.sign(self._signer | {"nonce": self._nonce, "url": url}, payload)
            reply = await self._request("POST", url, signed)
            if reply.status != HTTPStatus.BAD_REQUEST or not reply.problem.type.endswith(
                ":badNonce"
            ):
                break
        return self._checked(reply)

    async def _request(self, method: str, url: str, data: bytes | None = None) -> _Reply:
        if os.environ.get(LOOPBACK_ONLY) and URL(url).host not in {"127.0.0.1", "localhost"}:
            raise AcmeError(f"{LOOPBACK_ONLY} is set, and {url} is not loopback", refused=False)
        headers = {"Content-Type": "application/jose+json"} if data else {}
        async with self._session.request(
            method, url, data=data, headers=headers, allow_redirects=False
        ) as response:
            self._nonce = response.headers.get("Replay-Nonce", "")
            return _Reply(response.status, response.headers, await response.read())

    def _checked(self, reply: _Reply) -> _Reply:
        if reply.status < HTTPStatus.MULTIPLE_CHOICES:
            return reply
        refused = self.has_ordered or reply.status == HTTPStatus.TOO_MANY_REQUESTS
        raise AcmeError(str(reply.problem), refused=refused, retry_after=reply.retry_after)
