"""A file for each kind's manifest, named after the kind. `table` lists them all."""
