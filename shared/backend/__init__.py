"""The log, the bus and the vault: one interface each, on NATS and in memory."""
