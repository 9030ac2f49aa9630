"""Metric history: its stored form, its rollups, and the windows kept in memory."""
