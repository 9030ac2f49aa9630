"""Moves a Deployment from one template to the next, by sizing a ReplicaSet for each."""
