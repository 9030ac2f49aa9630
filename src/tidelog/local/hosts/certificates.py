"""The private certificate authority (CA) that joined hosts trust, and NATS's certificate."""

import ipaddress
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tidelog.local.home.folder import Home
from tidelog.local.home.ports import LOOPBACK
from tidelog.local.home.private_files import write_privately

LIFETIME = timedelta(days=365)
RENEWAL = timedelta(days=90)
"""How long before it expires the server's certificate is renewed."""

# Lets a host whose clock is behind connect, so that `join` can warn about its clock.
_BACKDATING = timedelta(days=30)
# RFC 5280's value for "never expires". A new CA would have to be copied to every host.
_NEVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


def authority(home: Home) -> str:
    """The CA's certificate, in PEM. The CA is created on first use."""
    return _authority(home)[0].public_bytes(serialization.Encoding.PEM).decode()


def new_authority() -> bytes:
    """Create a CA, and return its certificate and key in PEM."""
    key, name = ec.generate_private_key(ec.SECP256R1()), _subject("Tidelog")
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    builder = (
        _builder(name, name, key, datetime.now(UTC), _NEVER)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .add_extension(identifier, critical=False)
    )
    return _pem(builder.sign(key, hashes.SHA256()), key)


def read_authority(pem: bytes) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("the key is of another kind")  # noqa: TRY004 - it is the file's fault
    return x509.load_pem_x509_certificate(pem), key


def renew(home: Home, now: datetime | None = None) -> bool:
    """Issue NATS a certificate if its own is damaged, wrong or expiring. True if one was issued."""
    now, file = now or datetime.now(UTC), home.certificate_file
    issuer, issuer_key = _authority(home)
    # A cluster node may also serve the API with it, often through a forwarded local port.
    addresses = [home.profile.address, *(["localhost", LOOPBACK] if home.profile.cluster else ())]
    names = x509.SubjectAlternativeName(map(_name, dict.fromkeys(addresses)))
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    with suppress(FileNotFoundError, ValueError):
        old, _ = read_authority(file.read_bytes())
        fits = {names, signer} <= {extension.value for extension in old.extensions}
        if fits and old.not_valid_before_utc <= now < old.not_valid_after_utc - RENEWAL:
            return False
    key = ec.generate_private_key(ec.SECP256R1())
    # Cluster nodes use mutual TLS, so each is both server and client.
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    builder = (
        _builder(_subject("Tidelog NATS"), issuer.subject, key, now, now + LIFETIME)
        .add_extension(names, critical=False)
        .add_extension(signer, critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    )
    write_privately(file, _pem(builder.sign(issuer_key, hashes.SHA256()), key))
    return True


def _authority(home: Home) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    if not home.authority_file.exists():
        write_privately(home.authority_file, new_authority())
    try:
        return read_authority(home.authority_file.read_bytes())
    except ValueError:
        remedy = (
            "Copy it from another node, or give `tidelog up` the cluster's file again"
            if home.profile.cluster
            else "Put back a copy, or delete it and have every other host join again"
        )
        raise click.ClickException(f"{home.authority_file} is damaged. {remedy}.") from None


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    now: datetime,
    end: datetime,
) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    return x509.CertificateBuilder(
        issuer, subject, key.public_key(), serial, now - _BACKDATING, end
    )


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _name(address: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        return x509.DNSName(address)


def _pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> bytes:
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + secret
