"""Telling a template by its look, and turning it into a stack."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath

from tidelog.shared.manifests.report import Place, nearest, quote
from tidelog.shared.manifests.values import Reported
from tidelog.shared.model.configuration import SettingsSpec
from tidelog.shared.model.machines import as_name
from tidelog.shared.templates import cloudformation
from tidelog.shared.templates.evaluation import TooLarge
from tidelog.shared.templates.stack import Stack

Translate = Callable[[Stack], None]

_FORMATS: dict[str, Translate] = {
    "AWSTemplateFormatVersion": cloudformation.translate,
    "Resources": cloudformation.translate,
}
"""By a top-level key that gives the format away. The first that a document has decides."""


def format_of(at: Place) -> Translate | None:
    keys = at.node.value if isinstance(at.node.value, dict) else {}
    return next((translate for key, translate in _FORMATS.items() if key in keys), None)


def is_template(at: Place) -> bool:
    """Whether a document is for `read_stacks`."""
    return bool(format_of(at)) or cloudformation.is_parameter_file(at)


def read_stacks(
    documents: Sequence[Place],
    name: str | None,
    given: Mapping[str, str],
    exports: Mapping[str, str],
    settings: SettingsSpec,
) -> list[Stack]:
    """A stack for each template. Whatever is wrong is in the documents' report."""
    templates = [(at, translate) for at in documents if (translate := format_of(at))]
    for at in filter(cloudformation.is_parameter_file, documents):
        if not templates:
            at.error("this gives a template's parameters. Add the template, with another -f")
        with suppress(Reported):
            given = {**cloudformation.read_parameter_file(at), **given}
    if name and len(templates) > 1:
        templates[1][0].error("is a second template, and --stack names one. Apply each by itself")
        return []
    stacks = []
    for at, translate in templates:
        stack = Stack(name or _name_of(at), at, given, exports, settings)
        if _translate(stack, translate):
            stacks.append(stack)
        else:
            stack.report_missing()
    if stacks and len(stacks) == len(templates) and not stacks[0].at.report.errors:
        _check_given(given, stacks)
    for stack in stacks:
        stack.report_missing()
    return stacks


def _name_of(at: Place) -> str:
    return as_name(PurePath(at.file).stem[:128]) or "stack"


def _translate(stack: Stack, translate: Translate) -> bool:
    try:
        translate(stack)
    except Reported:
        return False
    except TooLarge:
        limit = stack.budget.size
        stack.at.error(
            f"with its functions worked out, the template is over the limit of {limit:,} bytes. "
            "Split it, or raise maxFileBytes in the Settings"
        )
        return False
    except RecursionError:
        stack.at.error("its functions and references are nested too deeply. Flatten them")
        return False
    return True


def _check_given(given: Mapping[str, str], stacks: list[Stack]) -> None:
    known = sorted({name for stack in stacks for name in stack.accepts})
    for name in given:
        if name not in known:
            near = nearest(name, known)
            hint = f"Did you mean {quote(near)}?" if near else "Remove it"
            stacks[0].at.error(f"there is no parameter {quote(name)} to give a value to. {hint}")
