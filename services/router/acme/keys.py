"""The cryptography of ACME: the account's signatures, and a certificate's key and request."""

import json
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from tidelog.shared.model.base import Instant

_COORDINATE_BYTES = 32


class AccountKey:
    """The key that identifies this router to an authority. Its file is made on first use."""

    def __init__(self, file: Path) -> None:
        key = self._key = _read_key(file) or _write_key(file)
        point = key.public_key().public_numbers()
        self.jwk = {"crv": "P-256", "kty": "EC", "x": _integers(point.x), "y": _integers(point.y)}
        self.thumbprint = _base64(sha256(_json(self.jwk)).digest())
        """RFC 7638's hash of the public key. It is no secret."""

    def sign(self, header: dict[str, Any], payload: object) -> bytes:
        """A JSON Web Signature. With a payload of None, it is ACME's POST-as-GET."""
        protected = _base64(_json(header | {"alg": "ES256"}))
        body = "" if payload is None else _base64(_json(payload))
        der = self._key.sign(f"{protected}.{body}".encode(), ec.ECDSA(hashes.SHA256()))
        signature = _integers(*decode_dss_signature(der))
        return _json({"protected": protected, "payload": body, "signature": signature})


class CertificateKey:
    """Each certificate gets a new one."""

    def __init__(self) -> None:
        self._key = _new_key()
        self.pem = _pem(self._key)

    def request(self, hosts: Sequence[str]) -> str:
        """A certificate signing request, encoded for ACME."""
        names = x509.SubjectAlternativeName(map(x509.DNSName, hosts))
        builder = x509.CertificateSigningRequestBuilder(x509.Name([]))
        signed = builder.add_extension(names, critical=True).sign(self._key, hashes.SHA256())
        return _base64(signed.public_bytes(serialization.Encoding.DER))

    def validity(self, chain: bytes) -> tuple[Instant, Instant]:
        """When a certificate starts and ends. Raises ValueError unless it is for this key."""
        leaf = x509.load_pem_x509_certificates(chain)[0]
        if leaf.public_key() != self._key.public_key():
            raise ValueError("the certificate is for another key")
        return leaf.not_valid_before_utc.timestamp(), leaf.not_valid_after_utc.timestamp()


def _read_key(file: Path) -> ec.EllipticCurvePrivateKey | None:
    """None if it is missing or damaged. A new key only means a new account."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        key = serialization.load_pem_private_key(file.read_bytes(), password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1):
            return key
    return None


def _write_key(file: Path) -> ec.EllipticCurvePrivateKey:
    key = _new_key()
    file.touch(0o600)
    file.write_bytes(_pem(key))
    return key


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _base64(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()


def _integers(*numbers: int) -> str:
    return _base64(b"".join(number.to_bytes(_COORDINATE_BYTES) for number in numbers))
