"""Creates, places and stops the pods of ReplicaSets and AutoScalingGroups. Detects lost hosts."""
