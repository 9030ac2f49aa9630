import re
import shlex

import click
from click.testing import CliRunner

from tidelog.cli import main
from tidelog.shared.model.kinds import KINDS


def commands(command=main, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


COMMANDS = dict(commands())


def help_of(*path):
    result = CliRunner().invoke(main, [*path, "--help"], prog_name="tidelog")
    assert result.exit_code == 0
    return result.output


def test_the_help_says_where_to_start_before_it_lists_the_verbs():
    text = help_of()
    assert text.index("Start here:") < text.index("tidelog demo") < text.index("Running Tidelog:")


def test_every_summary_fits_and_every_option_has_help():
    for path, command in COMMANDS.items():
        assert not path or not command.get_short_help_str(70).endswith("..."), path
        options = [each for each in command.params if isinstance(each, click.Option)]
        assert [each.name for each in options if not each.help and not each.hidden] == [], path


def test_get_lists_every_kind():
    assert {kind.plural for kind in KINDS.values()} <= set(help_of("get").split())


def test_examples_use_only_verbs_and_options_that_exist():
    text = "".join(help_of(*path) for path in COMMANDS)
    examples = re.findall(r"^ +tidelog ([a-z].*?)(?:  | \||$)", text, re.MULTILINE)
    assert examples
    for words in map(shlex.split, examples):
        length = 2 if tuple(words[:2]) in COMMANDS else 1
        command = COMMANDS[tuple(words[:length])]
        command.make_parser(click.Context(command)).parse_args(words[length:])
