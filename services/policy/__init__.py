"""Turns an alarm's action or a reading into a request for a size, or a reason not to."""
