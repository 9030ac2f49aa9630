"""A function for each route. `app.py` has the table of them."""
