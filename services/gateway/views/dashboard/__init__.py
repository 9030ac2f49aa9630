"""The data for the dashboard's pages. Struct names are public, as OpenAPI's schema names."""
