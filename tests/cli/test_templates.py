import random
from contextlib import suppress

import click
import pytest

from tidelog.cli.output.formats import printer_for
from tidelog.cli.output.sorting import sorter
from tidelog.cli.output.templates import parse_template
from tidelog.cli.terminal import Failure

READY = [{"type": "Ready", "status": "True"}, {"type": "Other", "status": "False"}]
ITEMS = [
    {"metadata": {"name": "a", "labels": {"k.io/x": "1"}}, "n": 10, "ok": True, "c": READY},
    {"metadata": {"name": "b"}, "n": 9, "c": []},
]
LIST = {"kind": "List", "items": ITEMS}
CASES = {
    "{.items[*].metadata.name}": "a b",
    "kind: {.kind}!": "kind: List!",
    '{range .items[*]}{.metadata.name}{"\\t"}{.n}{"\\n"}{end}': "a\t10\nb\t9\n",
    "{range .items[*]}[{range .c[*]}{.type},{end}{$.kind}]{end}": "[Ready,Other,List][List]",
    "{range .items[*].n}{@};{end}": "10;9;",
    "{.items[0].metadata.labels.k\\.io/x}": "1",
    "{.items[0].metadata.labels['k\\.io/x']}": "1",
    "{.items[0].metadata.labels}": '{"k.io/x":"1"}',
    '{.items[*].c[?(@.type=="Ready")].status}': "True",
    "{.items[?(@.n>9)].ok}": "true",
    "{.items[*]['metadata.name', 'n']}": "a 10 b 9",
    "{.items[1,0].n} {.items[-1:].n} {.items[-1].n}": "9 10 9 9",
    '{.items[?(@.metadata.labels.k\\.io/x == "1")].n} {.items[?(@.ok)].n}': "10 10",
    "{..name}": "a b",
    "{.items..metadata.name}": "a b",
    "{.absent.field}": "",
    "{'}'}{\"é{\"}": "}é{",
}


@pytest.mark.parametrize(("template", "expected"), CASES.items())
def test_a_template_prints_as_in_kubectl(template, expected):
    assert parse_template(template).render(LIST) == expected


@pytest.mark.parametrize("template", ["{.a", "{end}", '{"a}', "{.a[}", '{"\\x"}', "{range @}" * 99])
def test_a_broken_template_is_a_usage_error(template):
    with pytest.raises(click.BadParameter):
        printer_for(f"jsonpath={template}", headers=True)


def test_an_index_past_the_end_fails():
    with pytest.raises(Failure, match="a list of 2"):
        parse_template("{.items[2]}").render(LIST)


def test_a_damaged_template_never_crashes():
    chance = random.Random(1)
    for _ in range(2000):
        text = list(chance.choice(list(CASES)))
        text[chance.randrange(len(text))] = chance.choice("{}[]().\\'\"@$*?,:0 ")
        with suppress(click.ClickException):
            printer_for(f"jsonpath={''.join(text)}", headers=True).print(LIST, ITEMS)


def test_columns_take_any_form_of_path(capsys):
    printer_for("custom-columns=NAME:metadata.name,C:{.c[*].type}", headers=True).print(LIST, ITEMS)
    assert capsys.readouterr().out == "NAME   C\na      Ready,Other\nb      <none>\n"


def test_sorting_goes_by_size_and_puts_what_lacks_the_field_first():
    objects = [{"v": "1Gi"}, {"v": 10}, {}, {"v": "500m"}, {"v": 9}]
    found = sorter(".v")({"object": each} for each in objects)
    assert [each["object"].get("v") for each in found] == [None, "500m", 9, 10, "1Gi"]
    with pytest.raises(Failure, match="none of them has"):
        sorter(".typo")([{"object": {}}])
