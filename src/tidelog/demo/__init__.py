"""`tidelog demo`: a guided tour, which runs the commands that a user would type."""
