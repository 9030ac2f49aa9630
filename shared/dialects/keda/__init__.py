"""Translates KEDA's ScaledObject into a HorizontalPodAutoscaler, and its triggers into sources."""
