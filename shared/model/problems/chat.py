"""One message that reads the same in Slack, Mattermost and Discord.

Their markups differ, and so do their escapes, but all three show a code block as it is. So whatever
a user wrote goes into one, without the few characters that mean something even there.
"""

import re

_LINE_LENGTH = 300
"""Three lines of emoji, which count double, still fit into Discord's 2,000 characters."""

_HARMLESS = (
    (re.compile(r"\s+|[\x00-\x1f\x7f]"), " "),
    (re.compile("`"), "'"),  # It would end the block.
    (re.compile(r"<(?![ =])"), "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"),  # <!here>, <@U1>
    (re.compile(r"(?<![^\W_])@(?=\w)|&(?=\w+;)"), "\\g<0>\N{ZERO WIDTH SPACE}"),  # @all, &lt;
)


def chat_text(title: str, *lines: str) -> str:
    """Only `lines` may hold users' text."""
    return "\n".join((title, "```", *map(_plain, lines), "```"))


def _plain(line: str) -> str:
    for pattern, replacement in _HARMLESS:
        line = pattern.sub(replacement, line)
    return line if len(line) <= _LINE_LENGTH else f"{line[: _LINE_LENGTH - 1]}…"
