"""The manifest of each kind. `table` lists them."""
