"""Backup and restore, and reading the log of a stopped home."""
