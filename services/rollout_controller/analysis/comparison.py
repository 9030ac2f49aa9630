"""The built-in comparison's verdict, with the figures, and what they prove or still lack."""

import math

from msgspec.structs import replace

from tidelog.shared.model.analysis.measurements import (
    Comparison,
    Estimate,
    Measurement,
    Outlook,
    Verdict,
)
from tidelog.shared.model.analysis.providers import Builtin
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.common.formatting import count, duration


def by_comparison(
    rule: Builtin, seen: Comparison, now: Instant, waited: Seconds = 0
) -> Measurement:
    """Compare canary and stable. It is Inconclusive until the confidence intervals decide it."""
    measurement = _compare(rule, seen, now, waited)
    if measurement.verdict == "Inconclusive" and seen.outlook:
        needs = _needs(rule, seen.outlook, waited)
        measurement = replace(measurement, message=f"{measurement.message}; {needs}")
    if seen.gap is None:
        return measurement
    message = f"{seen.gap}, so earlier requests are not judged; since then, {measurement.message}"
    return replace(measurement, message=message)


def _compare(rule: Builtin, seen: Comparison, now: Instant, waited: Seconds) -> Measurement:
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
        if rule.low_traffic:
            message += f"; that {_rules_out(canary.error_rate)}"
    elif _passes_on_low_traffic(rule, seen, waited):
        verdict = "Successful"
        message = f"{error_text}; {latency_text}; with so little traffic, that only "
        message += _rules_out(canary.error_rate)
        if not latency:
            message += ", and does not prove the latency"
    else:
        verdict, message = "Inconclusive", f"{error_text}; {latency_text}; too few to be sure"
    return Measurement(verdict, now, message, comparison=seen)


def _passes_on_low_traffic(rule: Builtin, seen: Comparison, waited: Seconds) -> bool:
    """Nothing seen is beyond a tolerance, and a much worse error rate is ruled out.

    A confidence sequence holds at every look, so stopping early leaves its bounds true.
    """
    canary, stable, low = seen.canary, seen.stable, rule.low_traffic
    if low is None or waited < low.after:
        return False
    worst_seen = (canary.errors + canary.unfinished) / (canary.requests + canary.unfinished)
    return (
        worst_seen <= stable.error_rate.value + rule.error_tolerance
        and canary.latency.value <= stable.latency.value * rule.latency_factor + rule.latency_slack
        and canary.error_rate.high <= stable.error_rate.low + low.error_tolerance
    )


def _rules_out(error_rate: Estimate) -> str:
    percent = math.ceil(error_rate.high * 1000) / 10
    return f"rules out an error rate above {percent:g}% (99% confidence)"


def _needs(rule: Builtin, outlook: Outlook, waited: Seconds) -> str:
    needs = f"it needs about {count(_rounded_up(outlook.requests), 'more request')}"
    if (seconds := outlook.seconds) is None:
        return needs
    step = 5 if seconds < 120 else 60
    needs += f", or about {duration(max(1, round(seconds / step)) * step)} at this rate"
    if waited < rule.timeout < waited + seconds:
        needs += f", but its timeout is {duration(rule.timeout)}"
    return needs


def _rounded_up(number: int) -> int:
    """To two significant digits."""
    unit: int = 10 ** max(0, len(str(number)) - 2)
    return math.ceil(number / unit) * unit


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
