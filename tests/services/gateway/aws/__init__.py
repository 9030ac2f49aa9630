"""A package, so that its files can share one Tidelog and stop it after the last."""
