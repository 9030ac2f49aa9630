"""OpenStack Heat's templates: HOT, and Heat's dialect of CloudFormation.

`template` has what the two share: nesting, environments and resource types. A nested template is a
Template of its own, whose parameters are evaluated lazily in its parent.
"""
