"""What every service stands on: the model, the log, the bus and the runtime."""
