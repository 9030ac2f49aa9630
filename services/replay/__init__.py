"""History, `why`, exports, verification and simulation. This is a library, not a process."""
