"""The entry point for reading users' files. It picks the dialect of each YAML document.

Plain manifests go straight to `manifests.reader`. Any other dialect is first translated into
manifests, which then go through the same reader.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from posixpath import normpath

from tidelog.shared.dialects.templates.attachments import attached
from tidelog.shared.dialects.templates.stack import Stack
from tidelog.shared.manifests.diagnostics import Place, Report, TooManyErrors
from tidelog.shared.manifests.kinds.table import BODIES
from tidelog.shared.manifests.metadata import dns_label, tidelog_name
from tidelog.shared.manifests.reader import ManifestReader, Manifests, stack_member
from tidelog.shared.manifests.syntax import Node, Unreadable, parse
from tidelog.shared.model.config.resources import SettingsSpec

__all__ = ["ManifestFile", "Manifests", "is_compose_file", "read_manifests"]


@dataclass(frozen=True)
class ManifestFile:
    name: str
    data: bytes = field(repr=False)


def read_manifests(  # noqa: PLR0913
    files: Iterable[ManifestFile],
    *,
    namespace: str | None,
    settings: SettingsSpec,
    default_namespace: str | None = None,
    stack: str | None = None,
    parameters: Mapping[str, str] | None = None,
    exports: Mapping[str, str] | None = None,
) -> Manifests:
    """Read the files of one apply. Errors in them are returned in the result, never raised.

    Each template becomes a stack, with the `parameters` and the `exports` of other stacks. If no
    file is a template, the manifests become a stack only when `stack` names one.

    A manifest may name no other namespace than `namespace`, but it may override the default.
    """
    reader = ManifestReader(namespace, default_namespace)
    result = reader.result
    _check_options(result, namespace or default_namespace, stack)
    if not result.errors:
        with suppress(TooManyErrors):
            _read_files(reader, list(files), settings, stack, parameters or {}, exports or {})
    # Fields that all kinds share are read twice, so their messages would repeat.
    result.errors = list(dict.fromkeys(result.errors))
    result.warnings = list(dict.fromkeys(result.warnings))
    return result


def _check_options(report: Report, namespace: str | None, stack: str | None) -> None:
    options = (("--namespace", namespace, dns_label), ("--stack", stack, tidelog_name))
    for option, value, check in options:
        try:
            if value:
                check(Place(report, "", Node(value, 1)))
        except ValueError as error:
            report.errors.append(f"{option}: {error}")
            return


def _read_files(
    reader: ManifestReader,
    files: list[ManifestFile],
    settings: SettingsSpec,
    stack: str | None,
    parameters: Mapping[str, str],
    exports: Mapping[str, str],
) -> None:
    result = reader.result
    by_path = {normpath(file.name): file.data for file in files}
    attachments = attached(by_path, settings) if len(files) > 1 else set()
    files = [file for file in files if normpath(file.name) not in attachments]
    if not files:
        result.errors.append("there is nothing to apply. Give a file")
        return

    templates = _read_plain_manifests(reader, files, settings)
    if templates:
        from tidelog.shared.dialects.templates.formats import read_stacks  # noqa: PLC0415

        for each in read_stacks(templates, stack, parameters, exports, settings, files=by_path):
            _add_stack(reader, each)
    elif parameters and not result.errors:
        result.errors.append("-p is for a template's parameters, and no file is a template")
    elif stack and result.documents:
        reader.add_stack_of_all(stack, _line_of(files[0], result))

    if not result.documents and not result.errors:
        for file in files:
            _line_of(file, result).error(
                f"there is nothing to apply. Add one of {', '.join(BODIES)}"
            )


def _read_plain_manifests(
    reader: ManifestReader, files: list[ManifestFile], settings: SettingsSpec
) -> list[Place]:
    """Returns the other documents: templates, and their parameter and environment files."""
    templates = []
    for file in files:
        for at in _documents_in(file, reader.result, settings):
            if _is_compose(at.node):
                at.error("this is a Compose file. Run it with `tidelog deploy`")
            elif _is_template(at):
                templates.append(at)
            else:
                reader.read_document(at)
    if reader.keda:
        from tidelog.shared.dialects.keda.scaled_object import translate  # noqa: PLC0415

        for kind, at in translate(reader.keda, reader.default_namespace):
            reader.read_generated(kind, at)
    return templates


def _line_of(file: ManifestFile, report: Report, line: int = 1) -> Place:
    name = file.name if file.name.isprintable() else repr(file.name)
    return Place(report, name, Node(None, line))


def _documents_in(file: ManifestFile, report: Report, settings: SettingsSpec) -> list[Place]:
    try:
        nodes = parse(file.data, settings)
    except Unreadable as error:
        _line_of(file, report, error.line).error(str(error))
        return []
    start = _line_of(file, report)
    if not nodes:
        start.error("the file is empty, so there is nothing to apply. Add a resource")
    return [Place(report, start.file, node) for node in nodes]


def is_compose_file(file: ManifestFile, settings: SettingsSpec) -> bool:
    # Most files need not be parsed twice. UTF-16 has a NUL beside each of these letters.
    if re.search(rb"services|include", file.data.replace(b"\0", b"")):
        with suppress(Unreadable):
            return any(map(_is_compose, parse(file.data, settings)))
    return False


def _is_compose(node: Node) -> bool:
    keys = node.value.keys() if isinstance(node.value, dict) else set()
    return bool(keys & {"services", "include"}) and not keys & {"kind", "apiVersion"}


def _is_template(at: Place) -> bool:
    if at["kind"].given or at[0]["kind"].given:
        return False
    # Imported late: the template dialects are slow to load, and most applies do not need them.
    from tidelog.shared.dialects.templates.formats import is_template  # noqa: PLC0415

    return is_template(at)


def _add_stack(reader: ManifestReader, stack: Stack) -> None:
    """Read the manifests that a dialect made, and add the Stack that owns them."""
    members = []
    for kind, at, retained in stack.manifests:
        if document := reader.read_generated(kind, at):
            members.append(stack_member(document, retained=retained))
    reader.add_stack(stack.name, reader.default_namespace, stack.spec(members), stack.at)
