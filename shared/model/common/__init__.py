"""Small value types and helpers that belong to no one kind."""
