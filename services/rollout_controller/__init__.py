"""Moves a Deployment or a Rollout from one template to the next, with a ReplicaSet for each."""
