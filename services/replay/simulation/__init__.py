"""`tidelog simulate` (manifests under a trace) and `what-if` (new manifests on past metrics)."""
