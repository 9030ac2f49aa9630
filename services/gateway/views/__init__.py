"""Selecting and displaying resources. These are pure functions of the state, present or past."""
