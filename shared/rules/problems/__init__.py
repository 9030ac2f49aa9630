"""What is wrong with a resource, as a pure function of the world. `listing.py` is the entry."""
