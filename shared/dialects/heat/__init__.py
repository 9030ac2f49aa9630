"""Heat's templates: HOT, and its dialect of CloudFormation.

`template` has what the two share, which is nesting and the types of resource. A template that is
nested in another is a Template of its own, whose parameters are worked out in its parent's, and
only when they are asked for.
"""
