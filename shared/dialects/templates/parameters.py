"""CloudFormation's parameters, with their types and constraints."""

import re
from contextlib import suppress

from tidelog.shared.dialects.templates.evaluation import Budget, Data, to_data
from tidelog.shared.dialects.templates.patterns import PATTERN_COST, matches
from tidelog.shared.dialects.templates.template import Parameter, display_text
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import BOOLEANS, entries, is_number, items, number, read

_STORED = "AWS::SSM::Parameter::Value<"
_LIST = re.compile(rf"(?:{_STORED})?(?:List<|CommaDelimitedList)")


def read_parameter(at: Place, given: str | None, budget: Budget) -> Parameter:
    read(at, entries)
    secret = BOOLEANS.get(at["NoEcho"].text.lower(), False)
    word = display_text(to_data(at["Default"].node)) if given is None else given
    if given is None and not at["Default"].given:
        return Parameter(at, None, secret)
    if given is None and not at["Default"].node.quoted and word.lower() in {"true", "false"}:
        word = word.lower()
    is_list = _LIST.match(at["Type"].text)
    words = [each.strip() for each in word.split(",")] if is_list else [word]
    allowed = at["AllowedValues"].node.value or ()
    budget.spend(PATTERN_COST if at["AllowedPattern"].given else 0)
    budget.spend(20 * len(words) * (1 + len(allowed)))
    violations = (_violation(each, at) for each in words)
    if violation := next((each for each in violations if each), ""):
        if given is None:
            return Parameter(at, None, secret)  # An invalid default means "required".
        advice = " ".join(at["ConstraintDescription"].text.split())
        at.error(
            f"{'the value' if secret else quote(word)} {violation}"
            + (f". The template says: {quote(advice)}" if advice else "")
        )
    value: Data = [*words] if is_list else word
    # This default is a key in AWS's Parameter Store. For an image, it can name a MachineImage.
    stored = (
        given is None and at["Type"].text.startswith(_STORED) and "Image" not in at["Type"].text
    )
    return Parameter(at, value, secret, placeholder=stored)


def _violation(word: str, at: Place) -> str:
    """The constraint that the value violates, or "". The value may be secret, so is not quoted."""
    if at["AllowedValues"].given:
        allowed = [each.text for each in read(at["AllowedValues"], items)]
        if not any(_same(word, each) for each in allowed):
            return f"is not one of its AllowedValues: {', '.join(map(quote, allowed[:20]))}"
    if at["Type"].text in {"Number", "List<Number>"}:
        if not is_number(Place(at.report, at.file, Node(word, 1))):
            return "is not a number"
        return _range_violation(float(word), at, "Value")
    if (pattern := at["AllowedPattern"].text) and not matches(pattern, word):
        return f"does not match its AllowedPattern, {quote(pattern)}"
    return _range_violation(len(word), at, "Length")


def _same(word: str, allowed: str) -> bool:
    with suppress(ValueError):
        return word == allowed or float(word) == float(allowed)
    return word.lower() == allowed.lower() and word.lower() in {"true", "false"}


def _range_violation(size: float, at: Place, measure: str) -> str:
    minimum, maximum = at[f"Min{measure}"], at[f"Max{measure}"]
    if minimum.given and size < read(minimum, number):
        return f"is below its Min{measure} of {number(minimum):g}"
    if maximum.given and size > read(maximum, number):
        return f"is above its Max{measure} of {number(maximum):g}"
    return ""
