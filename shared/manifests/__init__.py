"""YAML and JSON in, specs out, and the way back. Nothing here does I/O.

`syntax` turns bytes into nodes that know their lines. `struct_reader` reads nodes into structs, by
their types and by the `rules` given for them. A kind is one `Body` struct, listed in `kinds.table`.
"""
