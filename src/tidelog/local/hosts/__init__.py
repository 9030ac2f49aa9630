"""Joining more hosts, and forming a three-node cluster."""
