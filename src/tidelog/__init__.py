"""Autoscaling and safe rollouts on your own hosts, with a log that says why."""
