"""Translates the paths of GJSON, in which KEDA's `valueLocation` is written, into JSONPath."""

import re

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import text

_STEP = re.compile(
    r"""(?: \#\((?P<field>[\w.]+)\ *(?P<operator>==?|!=|[<>]=?)\ *
                (?P<value>"[^"\\()]*"|-?[\d.]+|true|false)\)
          | (?P<name>(?:[^.\\*?\#@|'{\[!]|\\[^'])(?:[^.\\*?|']|\\[^'])*)
        )(?:\.|\Z)""",
    re.VERBOSE,
)


def json_path(at: Place) -> str:
    rest, path = text(at)[:1000], ""
    while rest:
        if not (step := _STEP.match(rest)):
            raise ValueError(
                f"is not supported from {rest[:20]!r} on. Write names, indexes and "
                '#(name=="value"), or a MetricSource with a jsonPath'
            )
        if step["field"]:
            operator = "==" if step["operator"] == "=" else step["operator"]
            path += f"[?(@.{step['field']} {operator} {step['value']})]"
        elif step["name"].isdecimal():
            path += f"[{step['name']}]"
        else:
            name = re.sub(r"\\(.)", r"\1", step["name"])
            path += f".{name}" if re.fullmatch(r"[-\w]+", name) else f"['{name}']"
        rest = rest[step.end() :]
    return f"{{{path}}}"
