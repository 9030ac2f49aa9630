"""Pods as plain processes on the host."""
