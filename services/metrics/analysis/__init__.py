"""Takes the measurements that analysis runs are due. The rollout controller judges them."""
