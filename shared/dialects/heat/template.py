"""What both of Heat's dialects share: environments, nested templates, and alarm actions as URLs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, TypeVar

from tidelog.shared.dialects.heat.environment import Environment
from tidelog.shared.dialects.templates.attachments import is_template_file, path_of
from tidelog.shared.dialects.templates.evaluation import Caveat, Data, Evaluated, to_data
from tidelog.shared.dialects.templates.resource import Resource
from tidelog.shared.dialects.templates.stack import Fields, Stack
from tidelog.shared.dialects.templates.template import (
    MAX_RESOURCES,
    DeclaredResource,
    Parameter,
    Template,
    not_found,
)
from tidelog.shared.manifests.diagnostics import Place, TooManyErrors, nearest, quote
from tidelog.shared.manifests.syntax import Node, Unreadable, parse
from tidelog.shared.manifests.values import AlreadyReported, entries, read, text
from tidelog.shared.model.common import arns
from tidelog.shared.model.config.stack import LIVE

R = TypeVar("R", bound=Resource)

_MAX_NESTING = 5
_SIGNAL_URL = re.compile(r"/signal\b")


@dataclass
class NestingContext:
    """State shared by a template and all the templates nested in it."""

    environment: Environment
    dialects: Mapping[str, type["Heat"]]
    """Each dialect, by the top-level key that identifies it."""
    size: int = 0
    documents: dict[str, list[Node]] = field(default_factory=dict)
    by_type: dict[type, list[Resource]] = field(default_factory=dict)


class Heat(Template):
    types: ClassVar[Mapping[str, type[Resource]]]

    def __init__(
        self, stack: Stack, at: Place, nesting: NestingContext, parent: "Nested | None" = None
    ) -> None:
        super().__init__(stack, at)
        self.nesting, self.parent = nesting, parent
        self.root: Heat = parent.heat.root if parent else self
        self.level: int = parent.heat.level + 1 if parent else 0
        self.prefix = f"{parent.id}." if parent else ""
        self.stack_id = arns.uuid_of("stack", stack.name + self.prefix)

    # Overridden by each dialect.

    def load(self, given: Mapping[str, str]) -> None:
        raise NotImplementedError

    def as_declared(self, value: Data, parameter: Parameter) -> Data:
        """Convert a value from the parent template to the parameter's declared type."""
        raise NotImplementedError

    # Parameters.

    def mark_secret_parameters(self) -> None:
        """Mark encrypted parameters and signal URLs, which are credentials, as secret."""
        environment = self.nesting.environment
        for name, parameter in self.parameters.items():
            if name in environment.hidden or _SIGNAL_URL.search(str(parameter.value)):
                self.parameters[name] = parameter._replace(secret=True)
        if self.parent:
            return
        for name, at in environment.parameters.items():
            if name not in self.parameters:
                at.warn("is ignored: the template has no such parameter")

    def from_environment(self, name: str) -> Data:
        environment = self.nesting.environment
        own = None if self.parent else environment.parameters.get(name)
        return to_data(at.node) if (at := own or environment.defaults.get(name)) else None

    def parameter(self, name: str) -> Data:
        if name not in self.parameters:
            raise not_found("parameter", name, list(self.parameters))
        parameter = self.parameters[name]
        if self.parent and (value := self._from_parent(self.parent, name)) is not None:
            if parameter.secret and value:
                self.note(Caveat("secret", name, parameter.at))
            return self.as_declared(value, parameter)
        if parameter.value is None:
            self.stack.accepts.add(name)
        return super().parameter(name)

    def _from_parent(self, parent: "Nested", name: str) -> Data:
        def compute() -> Data:
            return self.import_value(parent.template.evaluate(parent.properties[name]))

        return self.memoize(f"the parameter {quote(name)}", compute)

    def import_value(self, evaluated: Evaluated) -> Data:
        """Take a value that another template evaluated, along with its caveats."""
        self.each(self.note, evaluated.caveats)
        return to_data(evaluated.at.node)

    # Resources and files.

    def declare(self, name: str, at: Place) -> None:
        self.resources[name] = self.make(self.prefix + name, at)

    def make(self, logical_id: str, at: Place) -> Resource:
        self.budget.spend(len(logical_id))
        self.nesting.size += 1
        if self.nesting.size > MAX_RESOURCES:
            at.error(f"is past the limit of {MAX_RESOURCES:,} resources, nested ones included")
            raise TooManyErrors
        read(at, entries)
        if not (written := at[self.key("Type")]).given:
            written.error("is required. Add it")
            raise AlreadyReported
        read(written, text)
        meant = self.nesting.environment.resolve(written)
        # Clouds map some types that Tidelog has to templates of their own.
        if is_template_file(meant.text) and written.text not in self.types:
            return Nested(self, logical_id, meant, at)
        type_name = meant.text if meant.text in self.types else written.text
        if type_name not in self.types and type_name == meant.text:
            own = (name for name in self.types if name.startswith("OS::"))
            if near := nearest(type_name, own, 0.96):
                written.error(f"{quote(type_name)} is not a known type. Did you mean {near}?")
                raise AlreadyReported
        return self.types.get(type_name, Resource)(self, logical_id, type_name, at)

    def all(self, kind: type[R]) -> list[R]:
        """The stack's resources of a type, nested ones too, unless their condition is false."""
        known = self.nesting.by_type
        if kind not in known:
            known[kind] = [r for r in self.root.walk() if isinstance(r, kind) and may_exist(r)]
        self.budget.spend(len(known[kind]) * 100)
        return [each for each in known[kind] if isinstance(each, kind)]

    def walk(self) -> Iterator[Resource]:
        for resource in self.resources.values():
            assert isinstance(resource, Resource)
            yield resource
            if isinstance(resource, Nested) and may_exist(resource) and not resource.why_skipped:
                yield from resource.child.walk()

    def file(self, at: Place) -> tuple[str, bytes]:
        path = path_of(text(at), at.file)
        if path is None:
            raise ValueError("is a URL, and Tidelog fetches none. Save it, and give its path")
        if path not in self.stack.files:
            raise ValueError(f"there is no file {quote(path)} to read. Put it there")
        return path, self.stack.files[path]

    def action(self, at: Place) -> Fields | None:
        """A policy's URL, or its bare name. It may be inside other text, as in `trust+URL`."""
        evaluated = self.evaluate(at)
        word = evaluated.at.text
        if not evaluated.caveats and word in self.resources:
            bare = self.resources[word]
            word = self.attempt(at, lambda: at.with_value(str(bare.attribute("AlarmUrl")))).at.text
        if (named := LIVE.search(word)) and named[1] == "ScalingPolicy":
            return {"policy": named[2]}
        return super().action(at)


def may_exist(resource: Resource) -> bool:
    template = resource.template
    return template.holds(resource.at[template.key("Condition")]).at.text != "false"


class Nested(Resource):
    """A resource whose type is a template. Its properties are that template's parameters."""

    def __init__(self, template: Heat, logical_id: str, source: Place, at: Place) -> None:
        super().__init__(template, logical_id, source.text, at)
        self.heat, self._source = template, source

    def skip_reason(self) -> str:
        is_url = path_of(self._source.text, "") is None
        return "Tidelog fetches no URL. Save the template, and give its path" if is_url else ""

    @cached_property
    def child(self) -> Heat:
        heat = self.heat
        at = read(self._source, self._document)
        dialect = next(kind for key, kind in heat.nesting.dialects.items() if at[key].given)
        child = dialect(self.stack, at, heat.nesting, self)
        child.load({})
        for name, place in heat.section(self.properties.at).items():
            if name not in child.parameters:
                place.error(f"in {at.file}, {not_found('parameter', name, list(child.parameters))}")
        return child

    def _document(self, source: Place) -> Place:
        nesting, report = self.heat.nesting, source.report
        if self.heat.level == _MAX_NESTING:
            raise ValueError(f"is nested more than {_MAX_NESTING} templates deep. Flatten them")
        path, data = self.heat.file(source)
        if path not in nesting.documents:
            try:
                nesting.documents[path] = parse(data, self.stack.settings)
            except Unreadable as error:
                Place(report, path, Node(None, error.line)).error(str(error))
                raise AlreadyReported from None
        places = [Place(report, path, node) for node in nesting.documents[path]]
        if len(places) != 1 or not any(places[0][key].given for key in nesting.dialects):
            raise ValueError(f"{quote(path)} is not a template. Give it a heat_template_version")
        self.heat.budget.spend(len(data))
        return places[0]

    def translate(self) -> None:
        self.child.translate_resources()

    def own_ref(self) -> Data:
        own = self.own_attribute("OS::stack_id")
        return self.child.stack_id if own is None else own

    def own_attribute(self, name: str) -> Data:
        child = self.child
        if name.startswith("resource."):
            _, inner, *attribute = name.split(".", 2)
            return self._within(child.resource(inner), *attribute)
        output = child.at[child.key("Outputs")][name.removeprefix("Outputs.")]

        def value() -> Data:
            if self.heat.import_value(child.holds(output[child.key("Condition")])) == "false":
                return None
            return self.heat.import_value(child.evaluate(output[child.key("Value")]))

        return self.heat.memoize(f"the output {quote(f'{self.id}.{name}')}", value)

    def _within(self, resource: DeclaredResource, attribute: str = "") -> Data:
        def compute() -> Place:
            value = resource.attribute(attribute) if attribute else resource.ref()
            return replace(self.at, node=self.child.as_node(value, self.at.node.line))

        return self.heat.import_value(self.child.attempt(self.at, compute))
