"""Finds problems, and records each start and end."""
