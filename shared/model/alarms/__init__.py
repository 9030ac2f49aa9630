"""Alarms, their webhooks, and metric sources."""
