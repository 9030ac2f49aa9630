"""Evaluates alarms, keeps their states, and runs their actions."""
