"""Reads the Secrets that Ingresses name, and decides which certificate each host is served with.

One file that HAProxy cannot load would fail its whole configuration, so each is checked first.
A file is named for its host and its content, and so never changes.
"""

import asyncio
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from tidelog.services.router.haproxy.binary import Binary, BinaryMissing
from tidelog.services.router.haproxy.config import digest
from tidelog.services.router.ingress.frontend import FOLDER
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.certificates import KeyPair, read_key_pair
from tidelog.shared.model.base import Target, Uid
from tidelog.shared.model.config.resources import Secret
from tidelog.shared.model.network.ingress import TLS_CERTIFICATE, TLS_KEY, CertificateStatus
from tidelog.shared.runtime.runtime import Runtime

_RETRY_SECONDS = 1


class CertificateFile(NamedTuple):
    name: str
    """Relative to the router's directory."""
    pem: bytes

    def __repr__(self) -> str:
        return self.name


class Certificates:
    def __init__(
        self, runtime: Runtime, directory: Path, binary: Binary, on_read: Callable[[Secret], None]
    ) -> None:
        self._runtime = runtime
        self._binary = binary
        self._on_read = on_read
        self._read: dict[Uid, tuple[str, KeyPair | str]] = {}
        """By Secret: the reference that was read, and its key pair or what is wrong with it."""
        self._to_read: dict[Uid, Secret] = {}
        self._has_work = asyncio.Event()
        self._served: dict[str, CertificateFile] = {}
        """By site. At first, what the last router served."""
        for path in directory.glob(f"{FOLDER}/*-*.pem"):
            site = path.name.partition("-")[0]
            if (file := _file(site, path.read_bytes())).name.endswith(path.name):
                self._served[site] = file
        self._known_good = {file.pem for file in self._served.values()}

    @property
    def is_reading(self) -> bool:
        return bool(self._to_read)

    async def run(self) -> None:
        """Reading is slow, so it is kept out of the loop that routes and drains."""
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            for secret in list(self._to_read.values()):
                try:
                    self._read[secret.uid] = secret.spec.reference, await self._load(secret)
                except (Unavailable, BinaryMissing, OSError):
                    await asyncio.sleep(_RETRY_SECONDS)
                    self._has_work.set()
                    break
                del self._to_read[secret.uid]
                self._on_read(secret)

    def forget(self, secret: Secret) -> None:
        self._read.pop(secret.uid, None)

    def serve(self, namespace: str, host: str, secret_name: str) -> CertificateFile | None:
        """A host keeps its last good certificate while its Secret is unread or is refused."""
        site, secret = _site(namespace, host), self._secret(namespace, secret_name)
        if not secret:
            self._served.pop(site, None)
        elif isinstance(pair := self._result(secret), KeyPair):
            self._served[site] = _file(site, pair.pem)
        return self._served.get(site)

    def status(
        self, namespace: str, name: str, hosts: tuple[str, ...], served_by_others: Mapping[str, str]
    ) -> CertificateStatus | None:
        """None until the Secret has been read.

        `served_by_others` maps each host that is served with another Secret to its name.
        """
        secret = self._secret(namespace, name)
        result = self._result(secret) if secret else "there is no such Secret"
        if result is None:
            return None
        notes = [
            f"{host} is served with Secret {other}, which was named for it first"
            for host, other in served_by_others.items()
        ]
        if isinstance(result, KeyPair):
            if uncovered := ", ".join(host for host in hosts if not result.covers(host)):
                notes.insert(0, f"it is not for {uncovered}")
            message = ", and ".join(notes)
            return CertificateStatus(name, hosts, "Valid", result.expires, result.issuer, message)
        own = [host for host in hosts if host not in served_by_others]
        if own or not served_by_others:
            kept = secret and any(_site(namespace, host) in self._served for host in own)
            result += f", so clients get {'the previous' if kept else 'a self-signed'} certificate"
        message = ", and ".join((result, *notes))
        return CertificateStatus(name, hosts, "Invalid" if secret else "Pending", message=message)

    def _secret(self, namespace: str, name: str) -> Secret | None:
        return self._runtime.world.find(Secret, namespace, Target("Secret", name))

    def _result(self, secret: Secret) -> KeyPair | str | None:
        reference, result = self._read.get(secret.uid, (None, None))
        if reference == secret.spec.reference:
            return result
        self._to_read[secret.uid] = secret
        self._has_work.set()
        return None

    async def _load(self, secret: Secret) -> KeyPair | str:
        try:
            values = await self._runtime.backend.vault.get(secret.spec.reference)
        except KeyError:
            return "its values are gone"
        if missing := [key for key in (TLS_CERTIFICATE, TLS_KEY) if key not in values]:
            return f"it has no {' or '.join(missing)}"
        try:
            pair = await asyncio.to_thread(read_key_pair, values[TLS_CERTIFICATE], values[TLS_KEY])
        except ValueError as error:
            return str(error)
        if pair.pem in self._known_good or await self._binary.accepts_certificate(pair.pem):
            return pair
        return "HAProxy cannot load it (its key or its signature may be too weak)"


def _site(namespace: str, host: str) -> str:
    return digest(f"{namespace} {host}", 10)


def _file(site: str, pem: bytes) -> CertificateFile:
    return CertificateFile(f"{FOLDER}/{site}-{digest(pem.hex(), 10)}.pem", pem)


def default_certificate(path: Path) -> bytes:
    """The self-signed certificate for hosts that have no other. It is kept across restarts."""
    try:
        return read_key_pair(pem := path.read_bytes(), pem).pem
    except (FileNotFoundError, ValueError):
        return _self_signed()


def _self_signed() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Tidelog default certificate")
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(now - timedelta(days=1))
    certificate = builder.not_valid_after(now + timedelta(days=3650)).sign(key, hashes.SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM) + private
