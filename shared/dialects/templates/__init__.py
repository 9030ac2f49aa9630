"""CloudFormation's template language, on which Heat's is built.

`formats` detects a template's format. `evaluation` evaluates intrinsic functions lazily, so a
parameter that nothing in Tidelog uses need not be given. `template` adds parameters, conditions and
outputs. Each resource type is a subclass of `resource.Resource`, and `stack` collects the manifests
that they generate.
"""
