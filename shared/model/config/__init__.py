"""Namespaces, ConfigMaps, Secrets, Settings and Stacks."""
