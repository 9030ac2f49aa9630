"""A module for each verb. None imports another: what they share is in the folders beside this."""
