"""Apply, delete and other edits to resources. Each is validated, then committed atomically."""
