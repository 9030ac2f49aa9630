"""Takes samples in, keeps their history, and sends each alarm its readings."""
