"""What really runs on one host: it starts, probes, measures and stops pods."""
