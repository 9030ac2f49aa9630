"""Translates a Compose project into manifests. The entry point is `reader.read_compose`.

`loading` makes one tree of the project's files, with the help of `interpolation`, `dotenv` and
`merging`. `short_syntax` parses the fields that have a grammar of their own, and `support` lists
those that do not carry over. `builds`, `pod`, `mounts`, `network` and `extension` each translate a
part of a service, and `reader` puts them together.
"""
