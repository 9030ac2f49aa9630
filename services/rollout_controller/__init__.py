"""Rolls out a Deployment's or a Rollout's new template, with a ReplicaSet for each revision."""
