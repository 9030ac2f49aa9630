import codecs
import random

import pytest
import yaml

from tests.support.compose_projects import DOTENV, SHOP, container, manifests, read, secrets, web


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("$SET-${SET}", "s-s"),
        ("${EMPTY:-d}|${EMPTY-d}|${UNSET-d}", "d||d"),
        ("${SET:+a}|${EMPTY:+a}|${EMPTY+a}|${UNSET+a}", "a||a|"),
        ("${UNSET:-${EMPTY:-{$SET}}}", "{s}"),
        ("${SET:-${UNSET:?unused}}", "s"),
        ("$$SET $1 $", "$SET $1 $"),
        ("'$SET # x'", "$SET # x"),
        ('"a\\n\\$SET $SET" # comment', "a\n$SET s"),
        ("a#b # comment", "a#b"),
    ],
)
def test_a_value_in_an_env_file(written, value):
    files = {"a.env": f"export V = {written}"}
    app = read(web("env_file: a.env"), files=files, environment={"SET": "s", "EMPTY": ""})
    assert secrets(app) == {"web-env": {"V": value.encode()}}


@pytest.mark.parametrize("line", ["hush word", "A='hush", "A=${hush", "A=x$hush", b"A=hush\xe9"])
def test_a_message_about_an_env_file_names_the_line_and_hides_it(line):
    data = b"# comment\n" + (line if isinstance(line, bytes) else line.encode())
    result = read(web(""), files={".env": data}).manifests
    (message,) = result.errors + result.warnings
    assert message.startswith(".env:2: ")
    assert "hush" not in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(encoding):
    def saved(text):
        return codecs.encode(text.replace("\n", "\r\n"), encoding)

    plain, windows = (read(f(SHOP), files={".env": f(DOTENV)}) for f in (str, saved))
    assert (manifests(windows), secrets(windows)) == (manifests(plain), secrets(plain))


def test_the_shell_wins_over_dotenv_and_environment_over_env_file():
    text = web("env_file: .env\n    environment: [A=$A, B=plain]")
    app = read(text, files={".env": "A=file\nB=file\nC=file"}, environment={"A": "shell"})
    assert secrets(app) == {"web-env": {"A": b"shell", "C": b"file"}}


def test_an_override_merges_maps_and_replaces_commands():
    base = web("command: [a]\n    environment: [A=1, B=1]\n    ports: [80]\n    user: '5'")
    over = "command: [b]\n    environment: {B: 2}\n    ports: !override [81]\n    user: !reset"
    found = container(read(base, web(over)))
    assert found["args"] == ["b"]
    assert [(each["name"], each["value"]) for each in found["env"]] == [("A", "1"), ("B", "2")]
    assert [port["containerPort"] for port in found["ports"]] == [81]
    assert "securityContext" not in found


def test_an_extended_file_keeps_its_own_folder_and_lines():
    base = "services:\n  base:\n    volumes: [./data:/data]\n    init: true"
    app = read(web("extends: {file: lib/base.yaml, service: base}"), files={"lib/base.yaml": base})
    assert app.client_paths.keys() == {"/home/shop/lib/data"}
    assert app.manifests.warnings[0].startswith("lib/base.yaml:4: services.base.init: ")


def test_a_profile_is_off_until_it_is_asked_for():
    text = web("", "  debug: {image: app, profiles: [tools]}")
    assert "Deployment/debug" not in manifests(read(text))
    assert "Deployment/debug" in manifests(read(text, files={".env": "COMPOSE_PROFILES=a,tools"}))


@pytest.mark.parametrize("yes", ["true", "True", "yes"])
def test_a_job_runs_although_its_profile_is_off(yes):
    text = web("", f"  seed: {{image: app, profiles: [jobs], x-tidelog: {{job: {yes}}}}}")
    assert "Job/seed" in manifests(read(text))


@pytest.mark.parametrize("no", ["false", "False", "no"])
def test_an_unsupported_feature_that_is_switched_off_is_no_error(no):
    assert "Deployment/web" in manifests(read(web(f"use_api_socket: {no}")))


DOUBLING = "A0=xx\n" + "".join(f"A{n + 1}=$A{n}$A{n}\n" for n in range(60))
CHAIN = "".join(f"  s{n}: {{extends: s{n + 1}}}\n" for n in range(500)) + "  s500: {image: a}"
COPIES = "".join(f"  s{n}: {{extends: web}}\n" for n in range(500))


@pytest.mark.parametrize(
    ("text", "dotenv", "error"),
    [
        (web(""), DOUBLING, "over the limit of"),
        (web("command: " + "${A:-" * 5000 + "}" * 5000), "", "nest over the limit"),
        (web("", CHAIN), "", "levels of `extends`"),
        (web(f"command: [{'x' * 100_000}]", COPIES), "", "over the limit of"),
        (web("extends: web"), "", "leads back to this service"),
        (web("command: ${A:?say why}"), "", "A is required (say why)"),
    ],
    ids=["doubling", "nesting", "chain", "copies", "cycle", "required"],
)
def test_input_that_cannot_be_expanded_is_refused(text, dotenv, error):
    (found,) = read(text, files={".env": dotenv}).manifests.errors
    assert error in found


ODD = [None, "", [], {}, [[]], [None], [{}], {"a": None}, {"a": []}, -1, 10**30, True, "web", "\0"]
ODD += ["${", "$KEY", "a:b:c:d", "1-2:3", "/", "..", "'", "é", ["NONE"], ["CMD"], "9" * 5000]


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("seed", range(4))
def test_any_shape_in_any_field_is_read_or_refused(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(50):
        tree = yaml.load(SHOP, yaml.CSafeLoader)
        for parent, key in rng.sample(list(slots(tree)), rng.randint(1, 2)):
            parent[key] = rng.choice(ODD)
        text = yaml.dump(tree, Dumper=yaml.CSafeDumper)
        app = read(*rng.choice([[text], [SHOP, text]]), files={".env": DOTENV})
        assert all(".yaml:" in error for error in app.manifests.errors)
        outcomes.add(bool(app.manifests.errors))
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(4))
def test_any_typing_mistake_is_read_or_refused(seed):
    rng, outcomes = random.Random(seed), set()
    pieces = [*"$'\"\\{}[]:=#\n -", "${", " !reset ", " !override ", " !x ", ""]
    for _ in range(50):
        texts = [SHOP, DOTENV]
        which = rng.choice([0, 0, 1])
        at = rng.randrange(len(text := texts[which]))
        texts[which] = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 2) :]
        app = read(texts[0], files={".env": texts[1]})
        assert all(e.startswith(("compose.yaml:", ".env:")) for e in app.manifests.errors)
        outcomes.add(bool(app.manifests.errors))
    assert outcomes == {True, False}
