"""Certificates that renew themselves, by ACME (RFC 8555) and its HTTP-01 challenge."""
