"""What travels beside the log: samples, metric queries, and access to pods."""
