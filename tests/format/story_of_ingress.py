"""The story's chapter on Ingresses."""

from tests.support.ingress import backend, ingress, rule
from tidelog.shared.model.log.host_reports import RouterReport
from tidelog.shared.model.network.ingress import CertificateStatus, IngressStatus


def ingresses(scene):
    tls = [{"hosts": ["shop.example"], "secretName": "shop"}]
    rules = rule("shop.example", "/cart", port="http"), rule("*.shop.example", path_type="Exact")
    scene.apply(ingress(*rules, tls=tls, defaultBackend=backend(), ingressClassName="nginx"))
    valid = CertificateStatus("shop", ("shop.example",), "Valid", scene.now + 3600, "CN=Example")
    status = IngressStatus("127.0.0.1:18080", "127.0.0.1:443", ("port 80 is in use",), (valid,))
    report = RouterReport("edge", ingresses={scene.get("ing/web").uid: status})
    scene.run(scene.runtimes["router.edge"].submit(report))
