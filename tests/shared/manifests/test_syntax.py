import json

import pytest

from tests.support.manifests import alarm, document, error, read, resource

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n"
CLEAN = HEAD + "data:\n  greeting: héllo 🌊\n  script: |\n    one\n    two\n"
DATA = {"greeting": "héllo 🌊", "script": "one\ntwo\n"}
AS_JSON = resource("ConfigMap", data=DATA)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("greeting: ", "greeting:\t").encode(),
        f"---\n# nothing\n---\n{CLEAN}---\n...\n".encode(),
        f"---\n\ufeff{CLEAN}".encode(),
        json.dumps(AS_JSON, indent="\t").encode(),
        json.dumps([AS_JSON], ensure_ascii=False).encode(),
        json.dumps({"items": [AS_JSON]}).encode(),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [AS_JSON]}).encode(),
        (HEAD + 'data: {greeting: héllo 🌊, script: "one\\ntwo\\n",}').encode(),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(saved):
    assert document(saved).spec.data == DATA


@pytest.mark.parametrize("text", ["1.10", "no", "22:22", "2010-09-09", "0123", "1e3", "0x1F", "="])
def test_text_keeps_its_spelling(text):
    assert document(HEAD + f"data:\n  key: {text}").spec.data == {"key": text}


def test_json_keeps_what_yaml_would_take_for_a_line_break():
    data = {"key": "a\x85b\u2028 c\x7f \\ud83c\\udf0a"}
    saved = json.dumps(resource("ConfigMap", data=data), ensure_ascii=False).encode()
    assert document(saved).spec.data == data


def test_own_keys_win_over_merged_ones_and_the_first_merge_over_the_next():
    merged = document(HEAD + "data: {a: own, <<: [&one {a: x, b: first}, {b: y, c: z}, *one]}")
    assert merged.spec.data == {"a": "own", "b": "first", "c": "z"}


def test_a_quoted_number_is_a_number():
    assert document(alarm(threshold="0.5", evaluationPeriods="3")) == document(
        alarm(threshold=0.5, evaluationPeriods=3)
    )


@pytest.mark.parametrize(
    ("rest", "line", "cause"),
    [
        (b"data:\n\ta: b", 5, "indented with a tab"),
        (b"data:\n  a: b\n  a: c", 6, "data.a: is also given on line 5"),
        (b"kind: Secret", 4, "put --- between resources"),
        (b"data:\n  a: !Ref b", 5, "data.a: has a YAML tag"),
        (b"data: !!python/object:os.system {}", 4, "has a YAML tag"),
        (b"data:\n  a: caf\xe9", 5, "not UTF-8"),
        (b"data:\n  a: \x1b[0m", 5, "control character"),
        ("data:\n  a: \u201cb\u201d".encode(), 5, "curly quotes"),
        ("data:\n\xa0\xa0a: b".encode(), 5, "non-breaking"),
        ("data:\n  a:\xa0b".encode(), 5, "non-breaking"),
        (b"data:\n  a: {{ .Values.a }}", 5, "template"),
        (b"```", 4, "Markdown fence"),
        (b"// why\ndata: {}", 4, "Start it with #"),
        (b'---\n// why\n{\n  "kind": 1}', 5, "Start it with #"),
        (b"data: *missing", 4, "no anchor"),
        (b"data: &a {b: *a}", 4, "inside its own anchor"),
        (b"data: {<<: text}", 4, "merges maps only"),
        (b"data: {a: b\n", 5, "from line 4"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_line_and_the_cause(rest, line, cause):
    message = error(HEAD.encode() + rest)
    assert message.startswith(f"f.yaml:{line}: ")
    assert cause in message


def test_a_file_over_the_size_limit_is_refused_by_its_name():
    assert document(CLEAN, max_file_bytes=len(CLEAN.encode()))
    assert "maxFileBytes" in error(CLEAN, max_file_bytes=len(CLEAN.encode()) - 1)


def test_aliases_count_as_expanded():
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(30)]
    message = error("\n".join(["l0: &l0 lol", *levels]))
    assert "aliases expanded" in message
    assert "maxFileBytes" in message


@pytest.mark.parametrize(
    "deep",
    [
        "[" * 101 + "]" * 101,
        "[" * 100_000,
        "- " * 100_000,
        "- &a " + "[" * 60 + "]" * 60 + "\n- " + "[" * 60 + "*a" + "]" * 60,
    ],
    ids=["flow", "unclosed", "block", "alias"],
)
def test_nesting_over_the_limit_is_refused_by_its_name(deep):
    assert "100 levels. Flatten it, or raise maxFileDepth" in error(deep)


def test_lists_can_be_read_to_the_greatest_depth_that_can_be_set():
    nested = "[" * 198 + json.dumps(AS_JSON) + "]" * 198
    assert document(nested, max_file_depth=200).spec.data == DATA


def test_errors_stop_at_a_hundred():
    errors = read(HEAD + "".join(f"field{n}: 1\n" for n in range(5000))).errors
    assert len(errors) == 101
    assert "more errors" in errors[-1]
