"""Pods, their templates, and the hosts that run them."""
