"""The size that a ForecastScaling policy recommends. The metrics service makes the forecast."""

from tidelog.services.policy.ratio import unmeasurable_reason
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.inputs import ScalerReading
from tidelog.shared.model.scaling.forecast import ForecastConfiguration
from tidelog.shared.model.scaling.steps_and_reasons import Forecasted, Steps, Unmeasured


def recommend(
    configuration: ForecastConfiguration, reading: ScalerReading, size: int, pods: list[Pod]
) -> Steps:
    metric, forecast = configuration.metric_target, reading.forecast
    if forecast:
        return (Forecasted(forecast.recommend(size), metric, forecast, configuration.objective),)
    if not metric.is_per_pod:
        return (Unmeasured(size, metric, reading.values[0].problem or "it has no recent sample"),)
    if not size:
        return ()
    problem = unmeasurable_reason(metric, pods) or reading.values[0].problem
    return (Unmeasured(size, metric, problem or "no pod has a sample yet"),)
