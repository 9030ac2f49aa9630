"""Subcommands big enough for a file of their own, such as `rollout status`."""
