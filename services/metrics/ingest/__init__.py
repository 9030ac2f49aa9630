"""Validating published samples, and recording them."""
