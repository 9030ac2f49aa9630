"""The agent, a host's kubelet: it starts, probes, measures and stops the host's pods."""
