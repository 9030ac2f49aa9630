"""Ingresses in HAProxy: their frontend, route maps and certificates."""
