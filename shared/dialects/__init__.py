"""Translates other formats, such as CloudFormation and Heat, into manifests. No I/O is done here.

`reader` is the entry point for all of a user's files. A template becomes ordinary manifests whose
nodes point back to the template. So the same code validates both, and an error names the user's own
file, line and field.

`formats` detects a template's format. `evaluation` evaluates intrinsic functions lazily, so a
parameter that nothing in Tidelog uses need not be given. `template` adds parameters, conditions and
outputs. Each resource type is a subclass of `resource.Resource`, and `stack` collects the manifests
that they generate.
"""
