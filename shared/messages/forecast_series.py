"""The series that a ForecastScaling policy records. Each has one sample a minute."""

from typing import NamedTuple

from tidelog.shared.messages.samples import OWN_NAMESPACE, with_namespace
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.scaling.autoscaler import Scaler

LOAD_NAME = "workload_load"


class ForecastSeries(NamedTuple):
    load: SeriesName
    """The metric's total. It does not name the policy, so that a successor learns from it too."""
    expected: SeriesName
    """In pods: what was forecast for the minute, one start delay earlier."""
    with_margin: SeriesName
    short: SeriesName
    """The share of the minute with fewer pods ready than the load needed."""

    @staticmethod
    def of(policy: Scaler) -> "ForecastSeries":
        [metric] = policy.spec.metric_targets
        workload = with_namespace({"workload": str(policy.spec.target)}, policy.namespace)
        measured = metric.name + ("%" if metric.basis == "Utilization" else "")
        if selector := str(metric.selector):
            measured += f"{{{selector}}}"
        return ForecastSeries(
            SeriesName(OWN_NAMESPACE, LOAD_NAME, workload | {"metric": measured[:255]}),
            *(
                SeriesName(OWN_NAMESPACE, name, workload | {"policy": policy.name})
                for name in ("forecast", "forecast_with_margin", "forecast_short")
            ),
        )
