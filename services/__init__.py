"""The services, one folder each: pure rules, and a thin shell that wires them to the runtime."""
