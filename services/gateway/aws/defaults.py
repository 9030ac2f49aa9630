"""AWS's defaults for the parameters that Tidelog lacks.

Tools spell defaults out, and giving one asks for nothing more than leaving it out does.
"""

from typing import Any

from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.model.common.arns import ACCOUNT

GROUP_DEFAULTS: Data = {
    "AvailabilityZoneDistribution": {"CapacityDistributionStrategy": "balanced-best-effort"},
    "CapacityReservationSpecification": {"CapacityReservationPreference": "default"},
    "InstanceLifecyclePolicy": {"RetentionTriggers": {"TerminateHookAbandon": "terminate"}},
}
"""AWS shows these on every group."""

_DEFAULTS: Data = GROUP_DEFAULTS | {
    "AccountId": ACCOUNT,
    "ActionConfiguration": {"AlarmTagsPropagation": {"Enabled": False}},
    "ActionsSuppressorExtensionPeriod": 0,
    "ActionsSuppressorWaitPeriod": 0,
    "AvailabilityZoneImpairmentPolicy": {
        "ZonalShiftEnabled": False,
        "ImpairedZoneHealthCheckBehavior": "ReplaceUnhealthy",
    },
    "DryRun": False,
    "EvaluationWindow": {"SlidingWindow": {}},
    "IncludeManagedResources": True,
    "LabelOptions": {"Timezone": "+0000"},
    "OwningAccount": ACCOUNT,
    "SkipZonalShiftValidation": False,
    "WarmUpConfiguration": {
        "WarmUpPeriodDurationInMinutes": 0,
        "OnlyStartEvaluatingAfterWarmUpPeriodEnds": False,
    },
}


def is_default(name: str, value: Any, defaults: Data = _DEFAULTS) -> bool:
    """An empty string or list is the default of any parameter."""
    default = defaults.get(name)
    if value in (None, "", []):
        return True
    if isinstance(value, dict) and isinstance(default, dict):
        return all(is_default(*member, default) for member in value.items())
    # The Query protocol sends booleans and numbers as text.
    return default is not None and value in (default, str(default).lower())
