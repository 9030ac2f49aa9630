"""Scaling policies, HorizontalPodAutoscalers and scheduled actions."""
