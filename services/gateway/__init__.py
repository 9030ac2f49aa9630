"""The HTTP API. It serves reads from its copy of the state, and forwards commands to services."""
