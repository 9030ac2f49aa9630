"""The HTTP API. It holds a world, answers reads and passes commands on. It has no rules."""
