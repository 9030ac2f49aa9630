"""The real services in virtual time, with fake hosts and a fake proxy."""
