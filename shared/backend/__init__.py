"""Storage and messaging: the event log, the bus, Secrets and snapshots, on NATS and in memory."""
