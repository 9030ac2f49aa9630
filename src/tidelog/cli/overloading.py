"""Verbs with a second form that takes other options, such as `diff -f` and `get metrics`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import click


class Form(NamedTuple):
    command: click.Command
    args: list[str]
    word: str = ""
    """What follows the verb in its usage line."""


class Overloaded(click.Command, ABC):
    @abstractmethod
    def other_form(self, args: list[str]) -> Form | None:
        """The command to run in place of this one, if the arguments ask for it."""

    def make_context(
        self,
        info_name: str | None,
        args: list[str],
        parent: click.Context | None = None,
        **extra: Any,
    ) -> click.Context:
        if form := self.other_form(args):
            name = f"{info_name} {form.word}" if form.word else info_name
            return form.command.make_context(name, form.args, parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


def has_filename_option(args: Sequence[str]) -> bool:
    return any(re.match(r"-R?f|--filename", arg) for arg in args)
