"""What the registry, the rollout controller and the gateway all need to know of releases."""
