"""The annotations of an Ingress. Those that Tidelog supports have ingress-nginx's names."""

import re

from tidelog.shared.model.base import Labels

NGINX = "nginx.ingress.kubernetes.io/"
SSL_REDIRECT = f"{NGINX}ssl-redirect"
FORCE_SSL_REDIRECT = f"{NGINX}force-ssl-redirect"
BACKEND_PROTOCOL = f"{NGINX}backend-protocol"
REWRITE_TARGET = f"{NGINX}rewrite-target"
USE_REGEX = f"{NGINX}use-regex"
_TLS_ACME = "kubernetes.io/tls-acme"
_CLASS = "kubernetes.io/ingress.class"
_ALLOW_HTTP = "kubernetes.io/ingress.allow-http"
_ISSUERS = ("cert-manager.io/issuer", "cert-manager.io/cluster-issuer")

_BOOLEAN = ("(?i:true|false)", "true or false")
_SUPPORTED = {
    SSL_REDIRECT: _BOOLEAN,
    FORCE_SSL_REDIRECT: _BOOLEAN,
    USE_REGEX: _BOOLEAN,
    _TLS_ACME: _BOOLEAN,
    BACKEND_PROTOCOL: ("(?i:HTTPS?|GRPCS?)", "HTTP, HTTPS, GRPC or GRPCS"),
    REWRITE_TARGET: (
        r"/(?:[!\"%->@-~]|\$[1-9]){0,1000}|\$[1-9]",
        "a path such as /$2, with no space, query or variable other than $1 to $9",
    ),
}
_CONTROLLERS = re.compile(r"ingress|nginx|traefik|haproxy|konghq|projectcontour|zalando")
"""Matches the prefixes of ingress controllers' annotations."""
_PROTECTIONS = re.compile(
    r"(?:^|-)(?:o?auth|jwt|oidc|waf|wafv2)(?:-|$)|source-range|(?:allow|deny|white|black)-?list"
    r"|snippet|config-backend|inbound-cidrs|security-groups|modsecurity|middlewares|plugins"
    r"|ssl-passthrough|mutual-authentication|tls\.options|client-ca|use-private-ip"
    r"|^polic(?:y|ies)$|^allowed_|skipper-(?:filter|predicate|routes)"
)
_ADVICE = {
    r"body-size": "a request's body may have any size",
    r"timeout": "a request may be idle for an hour, and a WebSocket for a day",
    r"buffer": "requests and responses are streamed",
    r"affinity|session-cookie": "each request goes to the least busy pod",
    r"cors": "the app must send its own CORS headers",
}


def check(key: str, value: str) -> None:
    """Raises ValueError for an invalid annotation, or one that would expose the app if ignored."""
    if key in _SUPPORTED and not re.fullmatch(_SUPPORTED[key][0], value):
        raise ValueError(f"has a value that is not supported. Write {_SUPPORTED[key][1]}")
    if key == _CLASS:
        check_class(value)
    if key == _ALLOW_HTTP and value.lower() == "false":
        raise ValueError(f'is not supported. Write {FORCE_SSL_REDIRECT}: "true"')
    name = _controller_option(key)
    if value.lower() in {"", "false", "none"} or _allows_everyone(name, value):
        return
    if _PROTECTIONS.search(name) or (name.endswith("scheme") and value == "internal"):
        raise ValueError(
            "is not supported, and ignoring it could expose the app. "
            "Protect the app in another way, and then remove it"
        )
    if name == "canary":
        raise ValueError("is not supported. Use a Rollout, which splits its Service's traffic")


def _allows_everyone(option: str, value: str) -> bool:
    is_allow_list = re.fullmatch(r"(?:allow|white)list-source-range|inbound-cidrs", option)
    return bool(is_allow_list) and "0.0.0.0/0" in value.replace(" ", "").split(",")


def check_class(name: str) -> None:
    """Every class is served on one address, so one that means "not public" cannot be honoured."""
    if re.search(r"internal|private", name):
        raise ValueError(
            "names a private ingress controller, but Tidelog serves every Ingress on one address, "
            "which could expose the app. Remove it if that address is private"
        )


def why_ignored(key: str) -> str:
    """Empty for an annotation that is supported, or is not meant for an ingress controller."""
    name = _controller_option(key)
    if not name or key in _SUPPORTED:
        return ""
    if NGINX + name in _SUPPORTED:
        return f"Tidelog reads {NGINX}{name}"
    found = (advice for pattern, advice in _ADVICE.items() if re.search(pattern, name))
    return next(found, "Tidelog's router has no such option")


def _controller_option(key: str) -> str:
    prefix, _, name = key.lower().rpartition("/")
    return name if _CONTROLLERS.search(prefix) else ""


def _is_true(annotations: Labels, key: str, default: str = "false") -> bool:
    return annotations.get(key, default).lower() == "true"


def uses_regex(annotations: Labels) -> bool:
    return _is_true(annotations, USE_REGEX) or REWRITE_TARGET in annotations


def redirects_to_https(annotations: Labels, *, has_tls: bool) -> bool:
    by_default = has_tls and _is_true(annotations, SSL_REDIRECT, "true")
    return by_default or _is_true(annotations, FORCE_SSL_REDIRECT)


def backend_protocol(annotations: Labels) -> str:
    return annotations.get(BACKEND_PROTOCOL, "HTTP").upper()


def asks_for_certificates(annotations: Labels) -> bool:
    return _is_true(annotations, _TLS_ACME) or any(key in annotations for key in _ISSUERS)
