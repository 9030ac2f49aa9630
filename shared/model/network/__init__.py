"""Services and Ingresses."""
