"""Recording releases, and applying what the rollout controller asks of them."""
