"""Ingresses and certificates for tests."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import manifests
from tidelog.shared.model.network.ingress_annotations import NGINX


def backend(service="web", port=80):
    return {
        "service": {"name": service, "port": {"name" if isinstance(port, str) else "number": port}}
    }


def rule(host="", path="/", service="web", path_type="Prefix", port=80):
    paths = [{"path": path, "pathType": path_type, "backend": backend(service, port)}]
    return {"host": host, "http": {"paths": paths}}


def manifest(*rules, name="web", namespace="default", nginx=None, **spec):
    """`nginx` has annotations, without their prefix."""
    annotations = {NGINX + key: value for key, value in (nginx or {}).items()}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "spec": {"rules": list(rules), **spec},
    }


def ingress(*rules, **options):
    [document] = manifests.read(manifest(*rules, **options)).documents
    return document


def key_pair(*hosts, days=30, key=None):
    """The values of a TLS Secret, self-signed."""
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, hosts[0])])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=60))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return {
        "tls.crt": certificate.public_bytes(pem),
        "tls.key": key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ),
    }
