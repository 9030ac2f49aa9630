"""Shared by the verbs that run Tidelog on this machine, such as `up`, `join` and `backup`."""
