"""Keeps the Ingress's files, and a running HAProxy's copy of them, equal to a plan."""

import asyncio
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from tidelog.services.router.haproxy.config import WORKER_SOCKET
from tidelog.services.router.haproxy.runtime_api import short_socket_path
from tidelog.services.router.ingress.certificates import CertificateFile, default_certificate
from tidelog.services.router.ingress.frontend import (
    BACKENDS_MAP,
    CERTIFICATE_LIST,
    FOLDER,
    PATTERNS_MAP,
    ROUTES_MAP,
    THUMBPRINTS_MAP,
)
from tidelog.services.router.router import ProxyUnavailable
from tidelog.shared.runtime.files import write_atomically

_DEFAULT_CERTIFICATE = f"{FOLDER}/default.pem"
_TIMEOUT_SECONDS = 5
_PAYLOAD_BYTES = 12_000
"""A payload must fit HAProxy's buffer, and 2.6 does not say when it does not."""

Map = Mapping[str, str]


class Plan(NamedTuple):
    routes: Map
    patterns: Map
    certificates: Mapping[str, CertificateFile]
    """By host."""
    thumbprints: Map = {}
    """The hosts whose ACME challenges are answered."""


class Sync:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._default = b""
        self._written: tuple[Plan, Map] | None = None
        self._files: dict[str, bytes] = {}
        self._pid: int | None = None
        """The worker that has `_maps` and `_certificates`."""
        self._maps: dict[str, Map] = {}
        self._certificates: set[str] = set()

    def write(self, plan: Plan, backends: Map, *, repair: bool) -> None:
        """With `repair`, it compares with what is on disk, and not with what it last wrote."""
        if self._written == (plan, backends) and not repair:
            return
        folder = self._directory / FOLDER
        folder.mkdir(mode=0o700, exist_ok=True)
        self._default = self._default or default_certificate(self._directory / _DEFAULT_CERTIFICATE)
        listed = "".join(f"{file.name} {host}\n" for host, file in plan.certificates.items())
        files = {
            _DEFAULT_CERTIFICATE: self._default,
            **dict(plan.certificates.values()),
            CERTIFICATE_LIST: f"{_DEFAULT_CERTIFICATE}\n{listed}".encode(),
            **{name: _text(entries).encode() for name, entries in _maps(plan, backends).items()},
        }
        if repair or not self._files:
            self._files = {f"{FOLDER}/{path.name}": path.read_bytes() for path in folder.iterdir()}
        before, self._files, self._written = self._files, {}, None
        for name, content in files.items():
            if before.get(name) != content:
                write_atomically(self._directory / name, content)
        for name in before.keys() - files.keys():
            (self._directory / name).unlink(missing_ok=True)
        self._files, self._written = files, (plan, backends)

    def remove(self) -> None:
        """For when the last Ingress is gone: no key stays behind."""
        self._files, self._written, self._pid = {}, None, None
        shutil.rmtree(self._directory / FOLDER, ignore_errors=True)

    async def update(self, pid: int, plan: Plan, backends: Map) -> None:
        """Everything is added before anything is removed, so that no request finds a gap."""
        known, self._pid = self._pid == pid, None
        wanted = _maps(plan, backends)
        if not known:
            await self._read(wanted)
        for name, entries in wanted.items():
            await self._add_entries(name, entries)
        for name, entries in reversed(wanted.items()):
            for key in self._maps[name].keys() - entries.keys():
                await self._run(f"del map {name} {_argument(key)}")
        self._maps = wanted
        for host, file in plan.certificates.items():
            if file.name not in self._certificates:
                await self._add_certificate(host, file)
        names = {file.name for file in plan.certificates.values()}
        for name in self._certificates - names:
            await self._run(f"del ssl crt-list {CERTIFICATE_LIST} {name}", expect="deleted")
            await self._request(f"del ssl cert {name}")
        self._certificates, self._pid = names, pid

    async def _read(self, maps: Mapping[str, Map]) -> None:
        for name in maps:
            listing = await self._request(f"show map {name}")
            self._maps[name] = dict(re.findall(r"^0x\w+ (\S+) (\S+)$", listing, re.MULTILINE))
        listing = await self._request(f"show ssl crt-list {CERTIFICATE_LIST}")
        self._certificates = set(re.findall(rf"^{FOLDER}/\w+-\w+\.pem", listing, re.MULTILINE))

    async def _add_entries(self, name: str, entries: Map) -> None:
        current = self._maps[name]
        if current == entries:
            return
        different = {key: value for key, value in entries.items() if current.get(key) != value}
        for chunk in _chunks({k: v for k, v in different.items() if k not in current}):
            await self._run(f"add map {name} <<\n{chunk}")
        for key in different.keys() & current.keys():
            await self._run(f"set map {name} {_argument(key)} {_argument(entries[key])}")

    async def _add_certificate(self, host: str, file: CertificateFile) -> None:
        await self._request(f"new ssl cert {file.name}")  # An earlier attempt may have made it.
        # While a transaction is open, 2.6 writes any other certificate into it.
        if unfinished := re.search(r"^\*(\S+)", await self._request("show ssl cert"), re.MULTILINE):
            await self._request(f"abort ssl cert {unfinished[1]}")
        await self._run(f"set ssl cert {file.name} <<\n{file.pem.decode()}", expect="Transaction")
        await self._run(f"commit ssl cert {file.name}", expect="Success")
        entry = f"{file.name} {host}\n"
        await self._run(f"add ssl crt-list {CERTIFICATE_LIST} <<\n{entry}", expect="Success")

    async def _run(self, command: str, expect: str = "") -> None:
        """Replies have no status code. Success is silence, or has a word that we expect."""
        reply = (await self._request(command)).strip()
        if expect not in reply or (reply and not expect):
            # The reply is left out, as it may quote a line of a key.
            raise ProxyUnavailable(f"HAProxy refused `{' '.join(command.split()[:4])}`")

    async def _request(self, command: str) -> str:
        with suppress(OSError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                with short_socket_path(self._directory / WORKER_SOCKET) as path:
                    reader, writer = await asyncio.open_unix_connection(path)
                with closing(writer):
                    writer.write(f"{command}\n".encode())
                    # Every reply ends in a blank line, so a lack of one means that it was cut off.
                    if (reply := await reader.read()).endswith(b"\n"):
                        return reply.decode(errors="replace")
        raise ProxyUnavailable("HAProxy is not answering")


def _maps(plan: Plan, backends: Map) -> dict[str, Map]:
    """Each refers only to those before it."""
    return {
        BACKENDS_MAP: backends,
        PATTERNS_MAP: plan.patterns,
        ROUTES_MAP: plan.routes,
        THUMBPRINTS_MAP: plan.thumbprints,
    }


def _text(entries: Map) -> str:
    return "".join([f"{key} {value}\n" for key, value in entries.items()])


def _chunks(entries: Map) -> Iterator[str]:
    chunk = ""
    for key, value in entries.items():
        line = f"{key} {value}\n"
        if chunk and len(chunk) + len(line) > _PAYLOAD_BYTES:
            yield chunk
            chunk = ""
        chunk += line
    if chunk:
        yield chunk


def _argument(word: str) -> str:
    """Keys and values are printable ASCII with no space, so only these two need escaping."""
    return re.sub(r"[\\;]", r"\\\g<0>", word)
