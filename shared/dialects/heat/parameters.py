"""HOT's parameters, with their types and constraints."""

from msgspec.structs import replace

from tidelog.shared.dialects.templates.evaluation import Budget, Data, to_data
from tidelog.shared.dialects.templates.patterns import PATTERN_COST, matches
from tidelog.shared.dialects.templates.template import display_text
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.syntax import Unreadable, parse
from tidelog.shared.manifests.values import BOOLEANS, is_number, number, read
from tidelog.shared.model.config.resources import SettingsSpec

_BOOLEANS = BOOLEANS | {"t": True, "y": True, "1": True, "f": False, "n": False, "0": False}


def decoded(text: str, settings: SettingsSpec) -> Data:
    """Parse a value as JSON or YAML. None if it is neither."""
    data = text.encode(errors="replace")
    try:
        # Limit how far YAML aliases can expand it.
        nodes = parse(data, replace(settings, max_file_bytes=4 * len(data) + 100))
    except Unreadable:
        return None
    return to_data(nodes[0]) if len(nodes) == 1 else None


def as_declared(value: Data, at: Place, settings: SettingsSpec) -> Data:
    """Convert a parameter's value to its declared type. Errors never quote the value."""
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
        case "number" if not is_number(at.with_value(value)):
            raise ValueError("its value is not a number")
    return value


def check_constraints(value: Data, at: Place, budget: Budget) -> None:
    """Raise ValueError for a violated constraint. Custom ones need OpenStack, so are skipped."""
    listed = at["constraints"]
    for index in range(len(listed.node.value) if isinstance(listed.node.value, list) else 0):
        budget.spend(PATTERN_COST if listed[index]["allowed_pattern"].given else 0)
        budget.spend(20 * len(display_text(value)))
        if violation := _violation(value, listed[index]):
            advice = " ".join(listed[index]["description"].text.split())
            said = f". The template says: {quote(advice)}" if advice else ""
            raise ValueError(f"its value {violation}{said}")


def _violation(value: Data, rule: Place) -> str:
    word = value if isinstance(value, str) else ""
    amount = float(word) if is_number(rule.with_value(word)) else None
    if isinstance(allowed := to_data(rule["allowed_values"].node), list):
        known = {_spelling(each, rule) for each in allowed}
        given = value if isinstance(value, list) else [value]
        if any(_spelling(each, rule) not in known for each in given):
            return f"is not one of {', '.join(quote(display_text(each)) for each in allowed[:20])}"
    if (pattern := rule["allowed_pattern"].text) and not matches(pattern, word):
        return f"does not match {quote(pattern)}"
    if amount is not None and (step := rule["modulo"]["step"]).given:
        offset = rule["modulo"]["offset"]
        if (amount - read(offset, number)) % (read(step, number) or 1):
            return f"is not {offset.text} more than a multiple of {step.text}"
    return _range_violation(len(value or ""), rule["length"], "length") or _range_violation(
        amount, rule["range"], "range"
    )


def _spelling(value: Data, at: Place) -> float | str:
    word = display_text(value)
    if is_number(at.with_value(word)):
        return float(word)
    return word.lower() if word.lower() in {"true", "false"} else word


def _range_violation(size: float | None, bounds: Place, what: str) -> str:
    if size is not None and bounds["min"].given and size < read(bounds["min"], number):
        return f"is below the {what}'s min of {bounds['min'].text}"
    if size is not None and bounds["max"].given and size > read(bounds["max"], number):
        return f"is above the {what}'s max of {bounds['max'].text}"
    return ""
