"""Turns an alarm's action into a request for a size, or a reason not to."""
