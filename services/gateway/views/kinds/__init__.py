"""How `get` and `describe` show each kind."""
