"""A real HAProxy, as the router's proxy."""
