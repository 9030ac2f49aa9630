"""Serving HTTP: requests, authentication, errors, streams and OpenAPI."""
