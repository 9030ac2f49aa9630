"""Scaling decisions: turns alarm actions, readings and schedules into scale requests."""
