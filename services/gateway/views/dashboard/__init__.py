"""What the dashboard draws, a page to a request."""
