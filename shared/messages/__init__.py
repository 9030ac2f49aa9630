"""Messages sent over NATS and not stored in the log: samples, metric queries, logs and exec."""
