"""Translates other formats, such as Compose and Heat, into manifests. No I/O is done here.

`reader` is the entry point for all of a user's files. A file becomes ordinary manifests whose nodes
point back to it. So the same code validates both, and an error names the user's own file, line and
field.
"""
