"""Turning a provider's result into a verdict, with a message that gives the figures."""

import json
import math
from typing import Any

from msgspec.structs import replace

from tidelog.shared.analysis.conditions import Evaluation
from tidelog.shared.analysis.syntax import ConditionError
from tidelog.shared.model.analysis.measurements import (
    Check,
    Comparison,
    Estimate,
    Json,
    Measurement,
    Scalar,
    Vector,
    Verdict,
)
from tidelog.shared.model.analysis.providers import Builtin
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import count

_MAX_TEXT_LENGTH = 200


def by_conditions(check: Check, result: Scalar | Vector | Json, now: Instant) -> Measurement:
    value = _plain_value(result)
    shown = _truncate(json.dumps(_without_trailing_zeros(value), ensure_ascii=False))
    evaluation = Evaluation(value)
    try:
        verdict, explanation = _verdict(check, evaluation)
    except ConditionError as error:
        verdict, explanation = "Error", f", and the condition cannot be worked out: {error}"
    if verdict == "Successful" and (gap := evaluation.gap):
        test = "isNaN" if gap == "NaN" else "len or isNil"
        verdict, explanation = (
            "Inconclusive",
            f", and {gap} passes only if a condition tests {test}",
        )
    return Measurement(verdict, now, f"the result is {shown}{explanation}", shown)


def _plain_value(result: Scalar | Vector | Json) -> Any:
    match result:
        case Scalar(value):
            return float(value)
        case Vector(values):
            return [float(value) for value in values]
        case Json(text):
            return json.loads(text, parse_int=float)


def _without_trailing_zeros(value: Any) -> Any:
    """Turn whole floats into ints, so that 3.0 is shown as 3."""
    if isinstance(value, dict):
        return {key: _without_trailing_zeros(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_trailing_zeros(item) for item in value]
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if whole else value


def _truncate(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[: _MAX_TEXT_LENGTH - 3]}..."


def _verdict(check: Check, evaluation: Evaluation) -> tuple[Verdict, str]:
    success_condition, failure_condition = check.success_condition, check.failure_condition
    success, failure = (
        f"`{_truncate(' '.join(text.split()))}`" for text in (success_condition, failure_condition)
    )
    if failure_condition and evaluation.holds(failure_condition):
        return "Failed", f", so the failure condition {failure} holds"
    if not success_condition:
        if failure_condition:
            return "Successful", f", so the failure condition {failure} does not hold"
        return "Successful", ""
    if evaluation.holds(success_condition):
        return "Successful", f", so {success} holds"
    if failure_condition:
        return "Inconclusive", f", so neither {success} nor {failure} holds"
    return "Failed", f", so {success} does not hold"


def by_comparison(rule: Builtin, seen: Comparison, now: Instant) -> Measurement:
    """Compare canary and stable. It is Inconclusive until the confidence intervals decide it."""
    measurement = _compare(rule, seen, now)
    if seen.gap is None:
        return measurement
    message = f"{seen.gap}, so earlier requests are not judged; since then, {measurement.message}"
    return replace(measurement, message=message)


def _compare(rule: Builtin, seen: Comparison, now: Instant) -> Measurement:
    canary, stable = seen.canary, seen.stable
    errors = _within_tolerance(canary.error_rate, stable.error_rate, 1, rule.error_tolerance)
    latency = _within_tolerance(
        canary.latency, stable.latency, rule.latency_factor, rule.latency_slack
    )
    if not canary.requests:
        service = rule.canary_service or rule.service
        message = f"the canary has had no HTTP requests through Service/{service}"
        return Measurement("Inconclusive", now, message, comparison=seen)
    error_text = (
        f"the canary failed {canary.errors} of {count(canary.requests, 'request')} "
        f"({canary.error_rate.value:.1%}) and the stable version {stable.errors} of "
        f"{stable.requests} ({stable.error_rate.value:.1%})"
    )
    if canary.unfinished:
        error_text += f", and the canary has not finished {canary.unfinished} more"
    latency_text = (
        f"the canary's p{rule.latency_percentile:g} latency is {_millis(canary.latency.value)} "
        f"and the stable version's {_millis(stable.latency.value)}"
    )
    verdict: Verdict
    if errors is False:
        verdict = "Failed"
        message = f"{error_text}: more than {rule.error_tolerance * 100:g}% worse, beyond chance"
    elif latency is False:
        verdict = "Failed"
        message = (
            f"over {count(canary.requests, 'request')}, {latency_text}: more than "
            f"{rule.latency_factor:g} times as long plus {_millis(rule.latency_slack)}, "
            "beyond chance"
        )
    elif errors and latency:
        verdict, message = "Successful", f"{error_text}; {latency_text}"
    else:
        verdict, message = "Inconclusive", f"{error_text}; {latency_text}; too few to be sure"
    return Measurement(verdict, now, message, comparison=seen)


def _within_tolerance(
    canary: Estimate, stable: Estimate, factor: float, slack: float
) -> bool | None:
    """None if the confidence intervals allow either answer."""
    if canary.high <= stable.low * factor + slack:
        return True
    if canary.low > stable.high * factor + slack:
        return False
    return None


def _millis(seconds: float) -> str:
    return "unknown" if math.isnan(seconds) else f"{round(seconds * 1000, 1):g} ms"
