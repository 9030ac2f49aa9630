"""Data that outlives pods."""
