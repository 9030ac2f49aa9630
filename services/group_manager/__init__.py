"""Decides which pods exist, whose they are and where they run, and which hosts are lost."""
