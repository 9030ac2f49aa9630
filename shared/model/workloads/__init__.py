"""ReplicaSets, Auto Scaling groups, Deployments and Rollouts."""
