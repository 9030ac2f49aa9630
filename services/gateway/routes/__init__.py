"""A handler for each route. `table.py` lists them.

OpenAPI's operation ids are MODULE_HANDLER, so the names of both are public.
"""
