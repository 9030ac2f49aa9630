"""Namespaces, ConfigMaps, Secrets, Settings, Stacks and Tokens."""
