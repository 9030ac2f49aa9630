"""`tidelog demo`: one story, told with the commands that a user would type."""
