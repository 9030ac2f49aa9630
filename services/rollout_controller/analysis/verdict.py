"""Turning a provider's result into a verdict by its conditions, with a message on why."""

import json
from typing import Any

from tidelog.shared.analysis.conditions import Evaluation
from tidelog.shared.analysis.syntax import ConditionError
from tidelog.shared.model.analysis.measurements import (
    Check,
    Json,
    Measurement,
    Scalar,
    Vector,
    Verdict,
)
from tidelog.shared.model.base import Instant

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
