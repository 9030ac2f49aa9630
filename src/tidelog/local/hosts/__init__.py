"""Further hosts, and a cluster of three."""
