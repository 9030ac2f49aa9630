"""Judges each reading, keeps each alarm's state, and fires its actions."""
