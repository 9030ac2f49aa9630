"""The router: it keeps HAProxy's backends in step with Services and their ready pods."""
