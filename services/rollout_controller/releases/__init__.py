"""Carrying out releases."""
