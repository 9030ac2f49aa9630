"""What to chart for each of a workload's ForecastScaling policies."""

from msgspec import Struct

from tidelog.services.gateway.views.dashboard.gauges import Gauge
from tidelog.shared.messages.forecast_series import ForecastSeries
from tidelog.shared.model.scaling.autoscaler import Scaler


class ForecastChart(Struct, rename="camel"):
    """Its lines are in pods, and have a point a minute."""

    policy: str
    short_at_most: str
    dry_run: bool
    load: Gauge
    expected: Gauge
    with_margin: Gauge
    short: Gauge
    """The percentage of each minute in which the workload was short of pods."""


def forecast_charts(scalers: list[Scaler]) -> list[ForecastChart]:
    charts = []
    for scaler in scalers:
        if forecast := scaler.spec.forecast:
            series = ForecastSeries.of(scaler)
            chart = ForecastChart(
                scaler.name,
                forecast.short_at_most,
                scaler.is_dry_run,
                Gauge("Load", [series.load], scale=1 / forecast.metric_target.target),
                Gauge("Forecast", [series.expected]),
                Gauge("With margin", [series.with_margin]),
                Gauge("Short", [series.short], scale=100),
            )
            charts.append(chart)
    return charts
