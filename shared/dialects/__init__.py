"""CloudFormation and Heat templates in, manifests out. Nothing here does I/O.

A template becomes ordinary manifests, whose nodes remember where in the template they came from.
So one set of readers checks both, and an error names the user's own file, line and field.

`formats` tells which format a document is in. `evaluation` works out a value, and only when it is
asked for, so a parameter that nothing here depends on need not be given. `template` adds resources
and outputs to that, each type of resource being one subclass of `resource.Resource`. `stack`
collects what they become.
"""
