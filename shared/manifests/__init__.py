"""Reads YAML and JSON manifests into specs, and writes specs back. Nothing here does I/O.

`syntax` parses bytes into nodes with line numbers. `reader` turns each resource into a Document:
`header` finds its kind in `kinds.table`, and `struct_reader` reads its nodes into that kind's
`Body` struct, using the fields' types and the `rules` registered for the struct.
"""
