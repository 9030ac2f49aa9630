"""Detects whether a document is CloudFormation or Heat, and translates it into a stack."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePath

from tidelog.shared.dialects.heat import cloudformation as heat
from tidelog.shared.dialects.heat.environment import Environment, is_environment, read_environments
from tidelog.shared.dialects.templates import cloudformation
from tidelog.shared.dialects.templates.evaluation import TooLarge
from tidelog.shared.dialects.templates.stack import Stack
from tidelog.shared.manifests.diagnostics import Place, nearest, quote
from tidelog.shared.manifests.values import AlreadyReported
from tidelog.shared.model.compute.machine_image import as_name
from tidelog.shared.model.config.resources import SettingsSpec

Translate = Callable[[Stack], None]

_HEAT_KEYS = {"heat_template_version", "HeatTemplateFormatVersion"}
_CLOUDFORMATION_KEYS = {"AWSTemplateFormatVersion", "Resources"}


def _has_any(at: Place, keys: set[str]) -> bool:
    return isinstance(at.node.value, dict) and not keys.isdisjoint(at.node.value)


def _is_whole_template(at: Place) -> bool:
    return _has_any(at, _HEAT_KEYS | _CLOUDFORMATION_KEYS)


def is_template(at: Place) -> bool:
    """Whether a document is a template, a parameter file or a Heat environment file."""
    return _is_whole_template(at) or cloudformation.is_parameter_file(at) or is_environment(at)


def _format_of(at: Place, environment: Environment) -> Translate:
    is_heat = (
        _has_any(at, _HEAT_KEYS) or environment != Environment() or heat.uses_heat_features(at.node)
    )
    return partial(heat.translate, environment=environment) if is_heat else cloudformation.translate


def read_stacks(
    documents: Sequence[Place],
    name: str | None,
    given: Mapping[str, str],
    exports: Mapping[str, str],
    settings: SettingsSpec,
    *,
    files: Mapping[str, bytes],
) -> list[Stack]:
    """A stack for each template. Errors are added to the documents' report."""
    environments = [at for at in documents if is_environment(at) and not _is_whole_template(at)]
    environment = read_environments(environments)
    templates = [(at, _format_of(at, environment)) for at in documents if _is_whole_template(at)]
    if environments and not templates:
        environments[0].error("this is a Heat environment file. Add the template, with another -f")
    for at in filter(cloudformation.is_parameter_file, documents):
        if not templates:
            at.error("this gives a template's parameters. Add the template, with another -f")
        with suppress(AlreadyReported):
            given = {**cloudformation.read_parameter_file(at), **given}
    if name and len(templates) > 1:
        templates[1][0].error("is a second template, and --stack names one. Apply each by itself")
        return []
    stacks = []
    for at, translate in templates:
        stack = Stack(name or _name_of(at), at, given, exports, settings, files)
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
    except AlreadyReported:
        return False
    except TooLarge:
        limit = stack.budget.size
        stack.at.error(
            f"with its functions evaluated, the template is over the limit of {limit:,} bytes. "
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
