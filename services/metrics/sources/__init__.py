"""Metrics that this service collects itself. It publishes them like any other sender."""
