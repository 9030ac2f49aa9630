"""What apply and delete do for each kind. base.py has the hooks, and table.py the list."""
