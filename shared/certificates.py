"""Checks a TLS certificate and its key. No error here may quote the key."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography import x509

_MAX_PEM_BYTES = 24_000
"""HAProxy's Runtime API takes a certificate in one buffer."""


@dataclass(frozen=True)
class KeyPair:
    pem: bytes = field(repr=False)
    """The chain and then the key, encoded afresh so that nothing else is in it."""
    names: tuple[str, ...]
    issuer: str
    starts: float
    expires: float

    def covers(self, host: str) -> bool:
        return host in self.names or f"*.{host.partition('.')[2]}" in self.names


def read_key_pair(certificate: bytes, key: bytes) -> KeyPair:
    """Raises ValueError with what is wrong."""
    # Imported here, as it is large and most processes never read a certificate.
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    try:
        chain = x509.load_pem_x509_certificates(certificate)
        leaf = chain[0]
        public_key, names, issuer = leaf.public_key(), _names(leaf), leaf.issuer.rfc4514_string()
    except (
        ValueError,
        UnsupportedAlgorithm,
        x509.DuplicateExtension,
        x509.InvalidVersion,
        x509.UnsupportedGeneralNameType,
    ):
        raise ValueError("the certificate is not valid PEM") from None
    try:
        private_key = serialization.load_pem_private_key(key, password=None)
    except TypeError:
        raise ValueError("the key is encrypted") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("the key is not a private key in PEM") from None
    if private_key.public_key() != public_key:
        raise ValueError("the key does not match the first certificate")
    pem = b"".join(each.public_bytes(Encoding.PEM) for each in chain)
    pem += private_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    if len(pem) > _MAX_PEM_BYTES:
        raise ValueError(f"the chain and the key are over the limit of {_MAX_PEM_BYTES} bytes")
    starts, expires = leaf.not_valid_before_utc, leaf.not_valid_after_utc
    return KeyPair(pem, names, issuer, starts.timestamp(), expires.timestamp())


def _names(certificate: "x509.Certificate") -> tuple[str, ...]:
    from cryptography import x509

    try:
        extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        common_names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        return tuple(str(each.value).lower() for each in common_names)
    return tuple(name.lower() for name in extension.value.get_values_for_type(x509.DNSName))
