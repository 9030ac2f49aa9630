"""The command that a problem suggests. It can be pasted into a shell, whatever the names."""

import shlex

from tidelog.shared.model.base import Ref


def command(verb: str, about: Ref, *options: str) -> str:
    namespace = () if about.namespace in {"", "default"} else ("-n", about.namespace)
    words = (f"{about.kind.lower()}/{about.name}", *options, *namespace)
    return f"tidelog {verb} {shlex.join(words)}"
