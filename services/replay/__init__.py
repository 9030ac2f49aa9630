"""Reading the log for people: what happened, and why. A library, and not a process."""
