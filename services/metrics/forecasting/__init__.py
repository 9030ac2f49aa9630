"""ForecastScaling's side of the metrics service: measuring a load, and forecasting it."""
