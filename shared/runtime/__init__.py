"""Following, committing, timers, commands and health, written once for every service."""
