"""Running Tidelog on this machine: its home, its credentials, and its processes."""
