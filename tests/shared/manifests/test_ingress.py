import pytest

from tests.support.ingress import manifest, rule
from tests.support.manifests import error, read, warning


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (manifest(), "needs rules or a defaultBackend"),
        (manifest(rule("a.test/x")), "with no port or path"),
        (manifest(rule("a.*.test")), "with no port or path"),
        (manifest(rule("10.0.0.1")), "is an IP address"),
        (manifest(rule(path="cart")), "Start it with /"),
        (manifest(rule(path="/a\nb")), "no control character"),
        (manifest(rule(path="/" * 1025)), "over the limit of 1024 bytes"),
        (manifest(rule(path="/a"), rule(path="/a/", service="b")), "already goes to web:80"),
        (manifest(rule(path="/(a"), nginx={"use-regex": "true"}), "that RE2 accepts"),
        (manifest(rule(), nginx={"rewrite-target": "/$host"}), "other than $1 to $9"),
        (manifest(rule(), nginx={"backend-protocol": "FCGI"}), "HTTP, HTTPS, GRPC or GRPCS"),
        (manifest(rule(), nginx={"canary": "true"}), "Use a Rollout"),
    ],
)
def test_an_ingress_that_cannot_be_served_as_written_is_refused(source, said):
    assert said in error(source)


def annotated(key, value):
    source = manifest(rule())
    source["metadata"]["annotations"] = {key: value}
    return source


@pytest.mark.parametrize(
    "key",
    [
        "nginx.ingress.kubernetes.io/auth-url",
        "nginx.ingress.kubernetes.io/auth-tls-secret",
        "nginx.ingress.kubernetes.io/whitelist-source-range",
        "nginx.ingress.kubernetes.io/configuration-snippet",
        "ingress.kubernetes.io/auth-type",
        "nginx.org/basic-auth-secret",
        "haproxy.org/allow-list",
        "traefik.ingress.kubernetes.io/router.middlewares",
        "alb.ingress.kubernetes.io/scheme",
        "appgw.ingress.kubernetes.io/use-private-ip",
        "haproxy.org/client-ca",
        "ingress.pomerium.io/allowed_users",
        "ingress.pomerium.io/policy",
        "nginx.org/policies",
        "zalando.org/aws-load-balancer-scheme",
        "zalando.org/skipper-filter",
        "kubernetes.io/ingress.class",
    ],
)
def test_an_annotation_whose_loss_would_expose_the_app_is_refused(key):
    assert "could expose the app" in error(annotated(key, "internal"))


def test_a_private_class_is_refused():
    source = manifest(rule())
    source["spec"]["ingressClassName"] = "nginx-internal"
    assert "could expose the app" in error(source)


def test_turning_http_off_is_refused_with_the_way_to_redirect_it():
    assert "force-ssl-redirect" in error(annotated("kubernetes.io/ingress.allow-http", "false"))


@pytest.mark.parametrize(
    "name", ["proxy-body-size", "proxy-read-timeout", "enable-cors", "ssl-policy", "other"]
)
def test_an_annotation_that_only_tunes_gets_a_warning(name):
    assert "is ignored" in warning(manifest(rule(), nginx={name: "1"}))


@pytest.mark.parametrize("key", ["kubernetes.io/ingress.class", "example.com/author"])
def test_an_annotation_that_is_not_an_option_is_kept_silently(key):
    found = read(annotated(key, "x"))
    assert (found.errors, found.warnings, found.documents[0].annotations) == ([], [], {key: "x"})


@pytest.mark.parametrize("version", ["extensions/v1beta1", "networking.k8s.io/v1beta1"])
def test_an_ingress_of_an_old_version_is_skipped(version):
    [skipped] = read(manifest(rule()) | {"apiVersion": version}).warnings
    assert "Convert it" in skipped
