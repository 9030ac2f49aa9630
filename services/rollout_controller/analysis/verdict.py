"""From a result to a verdict, with its figures in words."""

import json
import math
from typing import Any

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

_LONGEST_TEXT = 200


def by_conditions(check: Check, result: Scalar | Vector | Json, now: Instant) -> Measurement:
    value = _data(result)
    shown = _short(json.dumps(_tidy(value), ensure_ascii=False))
    evaluation = Evaluation(value)
    try:
        verdict, how = _verdict(check, evaluation)
    except ConditionError as error:
        verdict, how = "Error", f", and the condition cannot be worked out: {error}"
    if verdict == "Successful" and (gap := evaluation.gap):
        test = "isNaN" if gap == "NaN" else "len or isNil"
        verdict, how = "Inconclusive", f", and {gap} passes only if a condition tests {test}"
    return Measurement(verdict, now, f"the result is {shown}{how}", shown)


def _data(result: Scalar | Vector | Json) -> Any:
    match result:
        case Scalar(value):
            return float(value)
        case Vector(values):
            return [float(value) for value in values]
        case Json(text):
            return json.loads(text, parse_int=float)


def _tidy(value: Any) -> Any:
    """With 3 for 3.0."""
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if whole else value


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."


def _verdict(check: Check, evaluation: Evaluation) -> tuple[Verdict, str]:
    good, bad = check.success_condition, check.failure_condition
    success, failure = (f"`{_short(' '.join(text.split()))}`" for text in (good, bad))
    if bad and evaluation.holds(bad):
        return "Failed", f", so the failure condition {failure} holds"
    if not good:
        return "Successful", f", so the failure condition {failure} does not hold" if bad else ""
    if evaluation.holds(good):
        return "Successful", f", so {success} holds"
    if bad:
        return "Inconclusive", f", so neither {success} nor {failure} holds"
    return "Failed", f", so {success} does not hold"


def by_comparison(rule: Builtin, seen: Comparison, now: Instant) -> Measurement:
    """Inconclusive until the ranges are so narrow that no values within them would change it."""
    canary, stable = seen.canary, seen.stable
    errors = _within(canary.error_rate, stable.error_rate, 1, rule.error_tolerance)
    latency = _within(canary.latency, stable.latency, rule.latency_factor, rule.latency_slack)
    if not canary.requests:
        service = rule.canary_service or rule.service
        message = f"the canary has had no HTTP requests through Service/{service}"
        return Measurement("Inconclusive", now, message, comparison=seen)
    error_words = (
        f"the canary failed {canary.errors} of {count(canary.requests, 'request')} "
        f"({canary.error_rate.value:.1%}) and the stable version {stable.errors} of "
        f"{stable.requests} ({stable.error_rate.value:.1%})"
    )
    latency_words = (
        f"the canary's p{rule.latency_percentile:g} latency is {_millis(canary.latency.value)} "
        f"and the stable version's {_millis(stable.latency.value)}"
    )
    verdict: Verdict
    if errors is False:
        verdict = "Failed"
        message = f"{error_words}: more than {rule.error_tolerance * 100:g}% worse, beyond chance"
    elif latency is False:
        verdict = "Failed"
        message = (
            f"over {count(canary.requests, 'request')}, {latency_words}: more than "
            f"{rule.latency_factor:g} times as long plus {_millis(rule.latency_slack)}, "
            "beyond chance"
        )
    elif errors and latency:
        verdict, message = "Successful", f"{error_words}; {latency_words}"
    else:
        verdict, message = "Inconclusive", f"{error_words}; {latency_words}; too few to be sure"
    return Measurement(verdict, now, message, comparison=seen)


def _within(canary: Estimate, stable: Estimate, factor: float, slack: float) -> bool | None:
    if canary.high <= stable.low * factor + slack:
        return True
    return False if canary.low > stable.high * factor + slack else None


def _millis(seconds: float) -> str:
    return "unknown" if math.isnan(seconds) else f"{round(seconds * 1000, 1):g} ms"
