"""The small languages of an analysis, which the manifest reader checks and the services run."""
