import pytest

from tests.support.compose_projects import DOTENV, SHOP, container, manifests, read, secrets, web


@pytest.fixture(scope="module")
def shop():
    return read(SHOP, files={".env": DOTENV})


def ports(service):
    return [(port["port"], port.get("nodePort")) for port in service["spec"]["ports"]]


def test_each_service_becomes_the_kinds_that_it_needs(shop):
    assert set(manifests(shop)) == {
        *("Namespace/shop", "Rollout/web", "Ingress/web", "HorizontalPodAutoscaler/web"),
        *("Service/web", "Service/web-public", "Service/web-canary", "Service/site"),
        *("Job/migrate", "CronJob/nightly", "Deployment/db", "Service/db"),
        *("Secret/web-env", "Secret/migrate-env", "Secret/nightly-env", "Secret/db-env"),
        *("Secret/token-secret", "PersistentVolumeClaim/db-data"),
    }


def test_no_value_from_dotenv_is_in_a_manifest_or_a_message(shop):
    assert "hush" not in repr((manifests(shop), shop))
    assert secrets(shop)["db-env"] == {
        "POSTGRES_PASSWORD": b"hush pass",
        "TIDELOG_VALUE_2": b"check 'hush pass'",
    }
    pod = manifests(shop)["Rollout/web"]["spec"]["template"]["spec"]
    assert pod["containers"][0]["args"] == ["serve", "--key", "$(TIDELOG_VALUE_3)"]


def test_a_claim_keeps_the_name_that_compose_gave_its_volume(shop):
    claim = manifests(shop)["PersistentVolumeClaim/db-data"]
    assert claim["spec"]["volumeName"] == "shop_db_data"


def test_the_result_has_builds_hooks_and_dependencies(shop):
    assert (shop.builds["web"].image, shop.builds["web"].context) == ("shop-web", "/home/shop")
    assert shop.builds["web"].options == ("--build-arg=VERSION=1",)
    assert shop.dependencies["migrate"] == {"db": "service_healthy"}
    assert shop.client_paths.keys() == {"/home/shop/static"}
    annotations = manifests(shop)["Job/migrate"]["metadata"]["annotations"]
    assert annotations == {"argocd.argoproj.io/hook": "PreSync", "tidelog.io/depends-on": "db"}


def test_a_build_becomes_the_options_of_docker_build():
    fields = """build:
      {context: app, dockerfile: x/Dockerfile, target: prod, no_cache: true, pull: false,
       args: [KEY, UNSET], labels: [a=b], ssh: [default], cache_from: [app:1],
       additional_contexts: [docs=../docs], secrets: [npm, {source: key, target: api}]}"""
    secrets = "secrets: {npm: {file: .npmrc}, key: {environment: KEY}}"
    build = read(web(fields, secrets), files={".env": "KEY=k"}).builds["web"]
    assert build.options == (
        *("--no-cache", "--target=prod", "--cache-from=app:1", "--build-arg=KEY=k", "--label=a=b"),
        *("--ssh=default", "--build-context=docs=/home/docs"),
        *("--secret=id=npm,src=/home/shop/.npmrc", "--secret=id=api,env=KEY"),
        "--file=/home/shop/app/x/Dockerfile",
    )
    assert build.secrets == {"KEY": "k"}


def test_a_bind_mount_is_the_same_before_and_after_its_folder_exists():
    file = web("volumes: [./data:/data, /etc/ssl:/ssl]")
    assert manifests(read(file)) == manifests(read(file, files={"data": ""}))
    assert list(read(file).client_paths) == ["/home/shop/data"]


def test_only_ports_that_compose_makes_public_are_public(shop):
    found = manifests(shop)
    assert found["Service/web-public"]["spec"]["type"] == "NodePort"
    assert ports(found["Service/web-public"]) == [(8000, 8080)]
    assert found["Service/web"]["spec"]["type"] == "ClusterIP"
    assert ports(found["Service/web"]) == [(9000, 9000), (8000, None)]
    assert found["Service/db"]["spec"]["clusterIP"] == "None"


def test_the_canary_splits_the_service_that_the_ingress_uses(shop):
    found = manifests(shop)
    canary = found["Rollout/web"]["spec"]["strategy"]["canary"]
    assert (canary["stableService"], canary["steps"][0]) == ("web-public", {"setWeight": 25})
    (path,) = found["Ingress/web"]["spec"]["rules"][1]["http"]["paths"]
    assert (path["path"], path["backend"]["service"]["name"]) == ("/api", "web-public")
    assert found["Service/web-public"]["spec"]["ports"][0]["appProtocol"] == "http"


def test_a_cpu_target_is_of_one_core_unless_the_service_reserves_some(shop):
    def target(app):
        scaler = manifests(app)["HorizontalPodAutoscaler/web"]
        return scaler["spec"]["metrics"][0]["resource"]["target"]

    reserved = "deploy: {resources: {reservations: {cpus: 2}}}\n    "
    assert target(shop)["averageValue"] in {"600m", "0.6", 0.6}
    app = read(web(reserved + "x-tidelog: {autoscale: {max: 3, cpu: 60%}}"))
    assert target(app)["averageUtilization"] == 60


def test_a_health_check_never_restarts_a_container(shop):
    db = container(shop, "db")
    assert "livenessProbe" not in db
    assert db["readinessProbe"]["periodSeconds"] == 90
    assert db["startupProbe"]["failureThreshold"] > 10**9


def test_a_port_that_another_service_calls_needs_no_expose():
    other = "  b: {image: app, environment: [URL=http://web:5679/x]}"
    found = manifests(read(web("ports: [5678:5678]", other)))
    assert ports(found["Service/web"]) == [(5678, None), (5679, None)]
    assert ports(found["Service/web-public"]) == [(5678, 5678)]


def test_only_a_published_port_takes_its_number_on_the_host():
    fields = "ports: [80:8000]\n    hostname: site\n    x-tidelog: {canary: 25%}"
    found = manifests(read(web(fields, "  db: {image: db, expose: [5432]}")))
    assert "annotations" not in found["Service/web"]["metadata"]
    for name in ("web-canary", "site", "db"):
        annotations = found[f"Service/{name}"]["metadata"]["annotations"]
        assert annotations == {"tidelog.io/host-port": "random"}


def template(app):
    return manifests(app)["Deployment/web"]["spec"]["template"]


@pytest.mark.parametrize(
    ("fields", "annotations"),
    [
        ("", {"tidelog.io/restart": "on-failure"}),
        ("restart: on-failure", {"tidelog.io/restart": "on-failure"}),
        ("restart: 'no'", {"tidelog.io/restart": "no"}),
        ("restart: unless-stopped", None),
        ("expose: [80]", None),
        ("expose: [80]\n    user: root:70", None),
        ("expose: [80]\n    user: unit:root", {"tidelog.io/user": "unit:root"}),
        ("expose: [80]\n    user: non-root", {"tidelog.io/user": "non-root"}),
    ],
)
def test_what_a_pod_spec_cannot_say_is_in_annotations(fields, annotations):
    assert template(read(web(fields)))["metadata"].get("annotations") == annotations


def test_an_anonymous_volume_keeps_its_claim_whatever_else_changes():
    def claims(volumes):
        found = template(read(web(f"volumes: {volumes}")))["spec"]["volumes"]
        return [volume["persistentVolumeClaim"]["claimName"] for volume in found]

    other, data = claims("[/other, {type: volume, target: /data/}]")
    assert claims("[/data]") == [data] != [other]


def test_the_images_health_check_is_used_only_if_a_service_waits_for_it():
    def probe(condition):
        other = f"  b: {{image: app, depends_on: {{web: {{condition: {condition}}}}}}}"
        return container(read(web("", other))).get("readinessProbe")

    assert probe("service_healthy")["exec"]["command"] == ["HEALTHCHECK"]
    assert probe("service_started") is None


def test_a_web_server_with_no_health_check_starts_only_once_it_listens():
    def probe(fields):
        return container(read(web(f"expose: [8000, 9229]\n    {fields}"))).get("startupProbe", {})

    assert probe("x-tidelog: {hosts: a.example}")["tcpSocket"] == {"port": 8000}
    assert "exec" in probe("x-tidelog: {hosts: a.example}\n    healthcheck: {test: check}")
    assert probe("") == {}


def test_a_name_that_no_service_can_have_is_an_alias():
    app = read("services: {my_db: {image: a, container_name: db.local, hostname: store}}")
    annotations = manifests(app)["Service/my-db"]["metadata"]["annotations"]
    assert annotations == {"tidelog.io/aliases": "my_db,db.local"}
    assert "Service/store" in manifests(app)


def test_a_dollar_is_not_expanded_a_second_time():
    assert container(read(web("command: [echo, $$(HOME)]")))["args"] == ["echo", "$$(HOME)"]


@pytest.mark.parametrize(
    ("fields", "rest", "error"),
    [
        ("network_mode: host", "", ":4: services.web.network_mode: is not supported"),
        ("devices: [/dev/sda]", "", ":4: services.web.devices: is not supported"),
        ("volumes_from: [a]", "", ":4: services.web.volumes_from: is not supported"),
        ("volumes: [/d]\n    scale: 2", "", ":4: services.web.volumes[0]: has no name, and"),
        ("security_opt: [apparmor=x]", "", ":4: services.web.security_opt[0]: is not supported"),
        ("ports: [10.0.0.1:80:80]", "", ":4: services.web.ports[0]: is bound to one address"),
        ("ports: [1-65535]", "", ":4: services.web.ports[0]: makes more than 1,000 ports"),
        ("volumes: [d:/d]", "", ":4: services.web.volumes[0]: 'd' is not defined"),
        ("volumes: [d:/d]", "volumes: {d: {driver: nfs}}", ":5: volumes.d.driver: is not"),
        ("networks: [n]", "networks: {n: {internal: true}}", ":5: networks.n.internal: is not"),
        ("depends_on: [web]", "", ":1: services: `depends_on` has a cycle"),
        ("enviroment: {}", "", ":4: services.web.enviroment: unknown field. Did you mean env"),
        ("env_file: a.env", "", ":4: services.web.env_file: cannot read 'a.env'"),
        ("x-tidelog: {canary: 5%}", "", ":4: services.web.x-tidelog.canary: needs the service's"),
        ("x_tidelog: {}", "", ":4: services.web.x_tidelog: unknown field. Did you mean x-tidelog?"),
        ("x-tidelog: {notify: x}", "", ":4: services.web.x-tidelog.notify: is for the whole"),
        ("", "x-tidelog: {canary: 5%}", ":5: x-tidelog.canary: is for one service"),
        (
            "expose: [80]\n    x-tidelog: {hosts: https://a.example}",
            "",
            ":5: services.web.x-tidelog.hosts: is a URL",
        ),
        ("", "x-tidelog: {notify: x}", ":5: x-tidelog.notify: is not a URL"),
        (
            "x-tidelog: {autoscale: {max: 2, redis: {list: a}, perPod: 2}}",
            "",
            ":4: services.web.x-tidelog.autoscale.redis: needs an address",
        ),
        (
            "x-tidelog: {autoscale: {max: 2, cpu: 5%, forecast: soon}}",
            "",
            ":4: services.web.x-tidelog.autoscale.forecast: 'soon' is neither",
        ),
    ],
)
def test_a_refusal_has_its_line(fields, rest, error):
    (found,) = read(web(fields, rest)).manifests.errors
    assert found.startswith(f"compose.yaml{error}")


@pytest.mark.parametrize(
    "fields",
    [
        "init: true",
        "ports: [53:53/udp]",
        "volumes: [/cache]",
        "restart: on-failure:3",
        "command: a && b",
        "x-tidlog: {canary: 25%}",
        "deploy: {x-tidelog: {canary: 25%}}",
    ],
)
def test_what_does_not_carry_over_is_said_with_its_line(fields):
    result = read(web(fields)).manifests
    assert result.errors == []
    (warning,) = result.warnings
    assert warning.startswith(f"compose.yaml:4: services.web.{fields.split(':')[0]}")


def test_another_tools_extension_is_passed_over():
    assert read(web("x-log: {}", "x-tide: 1\nx-logging: {}")).manifests.warnings == []


def test_the_registry_accepts_all_of_it_and_a_second_apply_changes_nothing(shop, scene):
    scene.apply(*shop.manifests.documents)
    again = scene.apply(*shop.manifests.documents)
    assert {each.verb for each in again.results} == {"unchanged"}
    assert len(again.results) == len(shop.manifests.documents)


@pytest.mark.parametrize(
    "queue", ["address: 'r:6379', password: sesame", "address: 'redis://:sesame@r:6379'"]
)
def test_a_queue_gets_a_source_and_its_password_a_secret(queue):
    fields = (
        f"x-tidelog: {{autoscale: {{min: 0, max: 4, redis: {{{queue}, list: a}}, perPod: 20}}}}"
    )
    result = read(web(fields)).manifests
    assert result.errors == []
    specs = {each.kind: each.spec for each in result.documents}
    source, (metric,) = specs["MetricSource"], specs["HorizontalPodAutoscaler"].metrics
    assert (source.redis.list, metric.name, metric.target) == ("a", "web-queue", 20)
    assert metric.selector.match_labels == source.dimensions != {}
    assert "sesame" not in repr(result.documents)
    assert "sesame" in repr(result.secrets)
