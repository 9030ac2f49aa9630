"""Checks what users ask for against the world, and commits it whole or not at all."""
