"""Resources, events, and the fold that turns one into the other. Nothing here does I/O."""
