"""What would happen under a trace, or would have happened under other files."""
