"""AnalysisTemplate, and the `analysis` block of a Rollout."""

import re

from msgspec.structs import astuple

from tidelog.shared.analysis import syntax
from tidelog.shared.analysis.arguments import PLACEHOLDER, mentioned
from tidelog.shared.analysis.checks import numbers_of, to_check
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.analysis_providers import checked
from tidelog.shared.manifests.metadata import SpecBody, dns_name
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.manifests.values import duration, integer, matching, text, unique
from tidelog.shared.model.analysis.run import (
    AnalysisRequest,
    AnalysisTemplateSpec,
    Argument,
    ArgumentSource,
    DryRun,
    Metric,
    Retention,
    TemplateRef,
)

_MAX_RETAINED_MEASUREMENTS = 1000


class AnalysisTemplate(SpecBody):
    spec: AnalysisTemplateSpec


def _duration(at: Place) -> str:
    if text(at) and not PLACEHOLDER.search(at.text):
        duration(at)
    return at.text


def _whole_number(at: Place) -> int | str:
    return at.text if PLACEHOLDER.search(text(at)) else integer(-1)(at)


def _pattern(at: Place) -> str:
    try:
        re.compile(text(at))
    except (re.error, RecursionError, OverflowError):
        raise ValueError(
            f"{quote(at.text)} is not a regular expression. Write a metric's name, or .* for all"
        ) from None
    return at.text


def _check_metric(metric: Metric, at: Place) -> None:
    if not mentioned(numbers_of(metric)):
        to_check(metric)
    if metric.provider.job or metric.provider.tidelog:
        for field in ("successCondition", "failureCondition"):
            if at[field].text:
                at[field].warn("is ignored: this provider decides pass or fail itself. Remove it")


def _check_argument(argument: Argument, at: Place) -> None:
    if argument.value is not None and argument.value_from:
        at["valueFrom"].error("does not go with value. Remove one of them")


def _check_source(source: ArgumentSource, _: Place) -> None:
    if sum(way is not None for way in astuple(source)) != 1:
        raise ValueError("needs exactly one of secretKeyRef, fieldRef and podTemplateHashValue")


def _check_request(request: AnalysisRequest, at: Place) -> None:
    unique(at["args"], [argument.name for argument in request.args], "name")
    if request.tidelog and request.templates:
        at["tidelog"].error("is for an analysis with no templates. Move it to a metric's provider")


def _check_template(spec: AnalysisTemplateSpec, at: Place) -> None:
    if not spec.metrics and not spec.templates:
        at["metrics"].error("is empty, so there is nothing to measure. Add a metric")
    unique(at["metrics"], [metric.name for metric in spec.metrics], "name")
    unique(at["args"], [argument.name for argument in spec.args], "name")


_LIMITS = "count failureLimit inconclusiveLimit consecutiveErrorLimit consecutiveSuccessLimit"
rules(
    Metric,
    {
        "name": matching(r"[ -~]{1,253}", "at most 253 plain characters"),
        "successCondition": checked(syntax.parse),
        "failureCondition": checked(syntax.parse),
        "interval": _duration,
        "initialDelay": _duration,
        **dict.fromkeys(_LIMITS.split(), _whole_number),
    },
    finish=_check_metric,
)
rules(
    Argument,
    {"name": matching(r"[-.\w]{1,253}", "letters, digits, '-', '_' or '.'")},
    finish=_check_argument,
)
rules(ArgumentSource, finish=_check_source)
rules(TemplateRef, {"templateName": dns_name})
rules(DryRun, {"metricName": _pattern})
rules(Retention, {"metricName": _pattern, "limit": integer(1, _MAX_RETAINED_MEASUREMENTS)})
rules(AnalysisRequest, finish=_check_request)
rules(AnalysisTemplateSpec, finish=_check_template)
