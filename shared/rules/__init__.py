"""Pure logic that several services use."""
