"""CloudFormation's parameters, with their types and constraints."""

import re
from contextlib import suppress

from tidelog.shared.dialects.evaluation import Budget, Data, plain
from tidelog.shared.dialects.patterns import COST_OF_A_PATTERN, matches
from tidelog.shared.dialects.template import Parameter, shown
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import BOOLEANS, entries, is_number, items, number, read

_STORED = "AWS::SSM::Parameter::Value<"
_LIST = re.compile(rf"(?:{_STORED})?(?:List<|CommaDelimitedList)")


def read_parameter(at: Place, given: str | None, budget: Budget) -> Parameter:
    read(at, entries)
    secret = BOOLEANS.get(at["NoEcho"].text.lower(), False)
    word = shown(plain(at["Default"].node)) if given is None else given
    if given is None and not at["Default"].given:
        return Parameter(at, None, secret)
    if given is None and not at["Default"].node.quoted and word.lower() in {"true", "false"}:
        word = word.lower()
    is_list = _LIST.match(at["Type"].text)
    words = [each.strip() for each in word.split(",")] if is_list else [word]
    allowed = at["AllowedValues"].node.value or ()
    budget.spend(COST_OF_A_PATTERN * at["AllowedPattern"].given)
    budget.spend(20 * len(words) * (1 + len(allowed)))
    if fault := next(filter(None, (_fault(each, at) for each in words)), ""):
        if given is None:
            return Parameter(at, None, secret)  # Such a default says that one has to be given.
        advice = " ".join(at["ConstraintDescription"].text.split())
        at.error(
            f"{'the value' if secret else quote(word)} {fault}"
            + (f". The template says: {quote(advice)}" if advice else "")
        )
    value: Data = [*words] if is_list else word
    # Such a default names an entry of AWS's parameter store. An image can go by that name here.
    stored = (
        given is None and at["Type"].text.startswith(_STORED) and "Image" not in at["Type"].text
    )
    return Parameter(at, value, secret, stand_in=stored)


def _fault(word: str, at: Place) -> str:
    """It never quotes the value."""
    if at["AllowedValues"].given:
        allowed = [each.text for each in read(at["AllowedValues"], items)]
        if not any(_same(word, each) for each in allowed):
            return f"is not one of its AllowedValues: {', '.join(map(quote, allowed[:20]))}"
    if at["Type"].text in {"Number", "List<Number>"}:
        if not is_number(Place(at.report, at.file, Node(word, 1))):
            return "is not a number"
        return _beyond(float(word), at, "Value")
    if (pattern := at["AllowedPattern"].text) and not matches(pattern, word):
        return f"does not match its AllowedPattern, {quote(pattern)}"
    return _beyond(len(word), at, "Length")


def _same(word: str, allowed: str) -> bool:
    with suppress(ValueError):
        return word == allowed or float(word) == float(allowed)
    return word.lower() == allowed.lower() in {"true", "false"}


def _beyond(size: float, at: Place, measure: str) -> str:
    least, most = at[f"Min{measure}"], at[f"Max{measure}"]
    if least.given and size < read(least, number):
        return f"is below its Min{measure} of {number(least):g}"
    if most.given and size > read(most, number):
        return f"is above its Max{measure} of {number(most):g}"
    return ""
