"""The HAProxy binary: finding it, checking its features, and validating rules with it."""

import asyncio
import re
import subprocess
import time
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from tidelog.services.router.haproxy.config import header_rules
from tidelog.shared.config import RouterConfig
from tidelog.shared.model.network.service import HeaderRoute

_WAIT_SECONDS = 3
_RETRY_SECONDS = 30
_CACHE_SIZE = 1000
_MINIMAL_CONFIG = "defaults\n mode http\nbackend b\nfrontend f\n bind 127.0.0.1:1\n"


class BinaryMissing(Exception):
    """The HAProxy binary is not available, or is still being downloaded."""


class Binary:
    def __init__(self, config: RouterConfig) -> None:
        self._config = config
        self._search: asyncio.Future[Path | str] | None = None
        self._searched = 0.0
        self._validated: dict[HeaderRoute, str] = {}
        self._lua: bool | None = None

    async def path(self) -> Path:
        """A download may be slow or fail. Meanwhile this raises, and the router reports why."""
        failed = self._search and self._search.done() and isinstance(self._search.result(), str)
        if not self._search or (failed and time.monotonic() > self._searched + _RETRY_SECONDS):
            self._searched = time.monotonic()
            self._search = asyncio.ensure_future(asyncio.to_thread(self._find))
            await asyncio.wait([self._search], timeout=_WAIT_SECONDS)
            if failed and not self._search.done():
                await self._search
        if not self._search.done():
            raise BinaryMissing("HAProxy is being fetched")
        if isinstance(found := self._search.result(), str):
            raise BinaryMissing(found)
        return found

    def _find(self) -> Path | str:
        try:
            return self._config.find_haproxy()
        except OSError as error:
            return " ".join(str(error).split())

    async def has_lua(self) -> bool:
        if self._lua is None:
            command = [str(await self.path()), "-vv"]
            build = await asyncio.to_thread(lambda: subprocess.check_output(command))
            self._lua = b"+LUA" in build
        return self._lua

    async def validation_error(self, route: HeaderRoute) -> str:
        """Why HAProxy rejects a header route, or "". One invalid regex must not fail a reload."""
        if route not in self._validated:
            if len(self._validated) > _CACHE_SIZE:
                self._validated.clear()
            self._validated[route] = await asyncio.to_thread(_validate, await self.path(), route)
        return self._validated[route]

    async def accepts_certificate(self, pem: bytes) -> bool:
        return await asyncio.to_thread(_accepts, await self.path(), pem, self._config.directory)


def _accepts(program: Path, pem: bytes, directory: Path) -> bool:
    with TemporaryDirectory(dir=directory) as scratch:
        Path(scratch, "check.pem").touch(0o600)
        Path(scratch, "check.pem").write_bytes(pem)
        Path(scratch, "check.cfg").write_text(f"{_MINIMAL_CONFIG.rstrip()} ssl crt check.pem\n")
        command = [str(program), "-c", "-f", "check.cfg"]
        return (
            subprocess.run(command, cwd=scratch, capture_output=True, check=False).returncode == 0
        )


def _validate(program: Path, route: HeaderRoute) -> str:
    try:
        rules = "".join(f" {line}\n" for line in header_rules(route, "route", "b"))
    except ValueError as error:
        return str(error)
    with NamedTemporaryFile("w", suffix=".cfg") as file:
        file.write(_MINIMAL_CONFIG + rules)
        file.flush()
        done = subprocess.run([program, "-c", "-f", file.name], capture_output=True, check=False)
    if done.returncode == 0:
        return ""
    reason = re.search(rb"is invalid \(error=([ -~]*), erroffset", done.stderr)
    return f"its regex is wrong: {reason[1].decode()}" if reason else "HAProxy refuses it"
