"""HOT's parameters, with their types and constraints."""

from msgspec.structs import replace

from tidelog.shared.dialects.evaluation import Budget, Data, plain
from tidelog.shared.dialects.patterns import COST_OF_A_PATTERN, matches
from tidelog.shared.dialects.template import shown
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.syntax import Unreadable, parse
from tidelog.shared.manifests.values import BOOLEANS, is_number, number, read
from tidelog.shared.model.config.resources import SettingsSpec

_BOOLEANS = BOOLEANS | {"t": True, "y": True, "1": True, "f": False, "n": False, "0": False}


def decoded(text: str, settings: SettingsSpec) -> Data:
    """JSON, or the YAML that people write in its place. None if it is neither."""
    data = text.encode(errors="replace")
    try:
        # No alias may make it much larger than it is.
        nodes = parse(data, replace(settings, max_file_bytes=4 * len(data) + 100))
    except Unreadable:
        return None
    return plain(nodes[0]) if len(nodes) == 1 else None


def as_declared(value: Data, at: Place, settings: SettingsSpec) -> Data:
    """A parameter's value, in the shape that its type has. No error quotes it."""
    if not isinstance(value, str):
        return value
    match at["type"].text:
        case "comma_delimited_list":
            return [word.strip() for word in value.split(",")] if value else []
        case "json" if value:
            if not isinstance(data := decoded(value, settings), dict | list):
                raise ValueError("its value is not a JSON object or list")  # noqa: TRY004
            return data
        case "boolean":
            if value.lower() not in _BOOLEANS:
                raise ValueError("its value is neither true nor false")
            return str(_BOOLEANS[value.lower()]).lower()
        case "number" if not is_number(at.saying(value)):
            raise ValueError("its value is not a number")
    return value


def check_constraints(value: Data, at: Place, budget: Budget) -> None:
    """A custom constraint asks OpenStack, so it is left out."""
    listed = at["constraints"]
    for index in range(len(listed.node.value) if isinstance(listed.node.value, list) else 0):
        budget.spend(COST_OF_A_PATTERN * listed[index]["allowed_pattern"].given)
        budget.spend(20 * len(shown(value)))
        if fault := _fault(value, listed[index]):
            advice = " ".join(listed[index]["description"].text.split())
            said = f". The template says: {quote(advice)}" if advice else ""
            raise ValueError(f"its value {fault}{said}")


def _fault(value: Data, rule: Place) -> str:
    word = value if isinstance(value, str) else ""
    amount = float(word) if is_number(rule.saying(word)) else None
    if isinstance(allowed := plain(rule["allowed_values"].node), list):
        known = {_spelling(each, rule) for each in allowed}
        given = value if isinstance(value, list) else [value]
        if any(_spelling(each, rule) not in known for each in given):
            return f"is not one of {', '.join(quote(shown(each)) for each in allowed[:20])}"
    if (pattern := rule["allowed_pattern"].text) and not matches(pattern, word):
        return f"does not match {quote(pattern)}"
    if amount is not None and (step := rule["modulo"]["step"]).given:
        offset = rule["modulo"]["offset"]
        if (amount - read(offset, number)) % (read(step, number) or 1):
            return f"is not {offset.text} more than a multiple of {step.text}"
    return _beyond(len(value or ""), rule["length"], "length") or _beyond(
        amount, rule["range"], "range"
    )


def _spelling(value: Data, at: Place) -> float | str:
    word = shown(value)
    if is_number(at.saying(word)):
        return float(word)
    return word.lower() if word.lower() in {"true", "false"} else word


def _beyond(size: float | None, bounds: Place, what: str) -> str:
    if size is not None and bounds["min"].given and size < read(bounds["min"], number):
        return f"is below the {what}'s min of {bounds['min'].text}"
    if size is not None and bounds["max"].given and size > read(bounds["max"], number):
        return f"is above the {what}'s max of {bounds['max'].text}"
    return ""
