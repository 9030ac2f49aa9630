"""The private authority that further hosts trust, and the certificate that it gives NATS."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tidelog.local.home.folder import Home
from tidelog.local.home.ports import LOOPBACK
from tidelog.local.home.private_files import write_privately

LIFETIME = timedelta(days=365)
RENEWAL = timedelta(days=90)
"""How long before its end the server's certificate is replaced."""

# So that a host whose clock is behind gets far enough to be told so.
_BACKDATING = timedelta(days=30)
# RFC 5280's "no end". A new authority would have to be carried to every host.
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
    """Its certificate, in PEM. It is made when it is first needed."""
    return _authority(home)[0].public_bytes(serialization.Encoding.PEM).decode()


def new_authority() -> bytes:
    """Its certificate and its key, in PEM."""
    key, name = ec.generate_private_key(ec.SECP256R1()), _subject("Tidelog")
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    draft = (
        _draft(name, name, key, datetime.now(UTC), _NEVER)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .add_extension(identifier, critical=False)
    )
    return _pem(draft.sign(key, hashes.SHA256()), key)


def read_authority(pem: bytes) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("the key is of another kind")  # noqa: TRY004 - it is the file's fault
    return x509.load_pem_x509_certificate(pem), key


def renew(home: Home, now: datetime | None = None) -> bool:
    """See that NATS has a lasting certificate for its address. True if that took a new one."""
    now, file = now or datetime.now(UTC), home.certificate_file
    issuer, issuer_key = _authority(home)
    # A node can serve the API with it too, which is often reached by a forwarded port.
    addresses = [home.profile.address, *(["localhost", LOOPBACK] if home.profile.cluster else ())]
    names = x509.SubjectAlternativeName(map(_name, dict.fromkeys(addresses)))
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    if file.exists():
        old = x509.load_pem_x509_certificate(file.read_bytes())
        fits = {names, signer} <= {extension.value for extension in old.extensions}
        if fits and old.not_valid_before_utc <= now < old.not_valid_after_utc - RENEWAL:
            return False
    key = ec.generate_private_key(ec.SECP256R1())
    # A cluster's nodes show their certificates to each other both ways.
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    draft = (
        _draft(_subject("Tidelog NATS"), issuer.subject, key, now, now + LIFETIME)
        .add_extension(names, critical=False)
        .add_extension(signer, critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    )
    write_privately(file, _pem(draft.sign(issuer_key, hashes.SHA256()), key))
    return True


def _authority(home: Home) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    if not home.authority_file.exists():
        write_privately(home.authority_file, new_authority())
    return read_authority(home.authority_file.read_bytes())


def _draft(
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
