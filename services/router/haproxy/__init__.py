"""The HAProxy implementation of the router's `Proxy`."""
