"""Which pods HAProxy sends traffic to."""
