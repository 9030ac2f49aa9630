"""A Pod's manifest, which is also the template of every workload."""
