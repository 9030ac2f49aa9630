"""How many more requests a comparison needs, if traffic and errors go on as they have."""

from bisect import bisect_left
from math import ceil

from tidelog.services.metrics.analysis import confidence
from tidelog.shared.model.analysis.measurements import Outlook, Traffic
from tidelog.shared.model.analysis.providers import Builtin
from tidelog.shared.model.base import Seconds

_MOST_REQUESTS = 10**6


def outlook(
    rule: Builtin, canary: Traffic, stable: Traffic, measured: Seconds, waited: Seconds
) -> Outlook | None:
    """None if counting cannot tell, as when the figures are at the edge of a tolerance.

    The requests are those of the last `measured` seconds, and the comparison began `waited` ago.
    """
    seen, tolerance = canary.requests, rule.error_tolerance
    per_second = seen / measured if measured > 0 else 0
    needed = _requests_to_decide(canary, stable, tolerance)
    if canary.error_rate.value <= stable.error_rate.value + tolerance:
        needed = max(needed, confidence.requests_to_bound(rule.latency_percentile))
        if low := rule.low_traffic:
            by_then = seen + ceil(per_second * max(0, low.after - waited))
            fewer = max(by_then, _requests_to_decide(canary, stable, low.error_tolerance))
            needed = min(needed, fewer) if needed > seen else fewer
    if not seen < needed < _MOST_REQUESTS:
        return None
    return Outlook(needed - seen, round((needed - seen) / per_second) if per_second else None)


def _requests_to_decide(canary: Traffic, stable: Traffic, tolerance: float) -> int:
    """The canary's requests at which its error rate is surely within the tolerance, or beyond."""
    ours, theirs = canary.error_rate.value, stable.error_rate.value
    ratio = stable.requests / canary.requests if canary.requests else 1

    def is_enough(requests: int) -> bool:
        baseline = ceil(requests * ratio)
        if ours > theirs + tolerance:
            limit = confidence.rate(round(theirs * baseline), baseline).high + tolerance
            return limit < ours and confidence.is_rejected(limit, ours * requests, requests)
        best = confidence.rate(round(theirs * baseline), baseline).low if theirs else 0
        limit = best + tolerance
        return limit >= 1 or (
            limit > ours and confidence.is_rejected(limit, ours * requests, requests)
        )

    return bisect_left(range(_MOST_REQUESTS), 1, lo=max(1, canary.requests), key=is_enough)
