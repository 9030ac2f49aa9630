"""The result of `simulate` or `what-if`, as a self-contained HTML page with no scripts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from html import escape
from math import ceil

from tidelog.cli.client import Json
from tidelog.cli.simulation import comparison
from tidelog.cli.simulation.results import (
    Outcomes,
    averages,
    figures,
    time_span,
    to_the_second,
    workload_name,
    workload_timelines,
)
from tidelog.shared.model.common.formatting import age

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 960, 200, 40, 10, 26
_MAX_EXACT_STEPS = 400
"""With more steps a line would blur into a band, so it is averaged over a few pixels."""
_AVERAGED_COLUMNS = 320
_TICKS = (1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800)
_MAX_ROWS = 2000

_STYLE = """
:root { color-scheme: light dark; --ink: #1b1f24; --dim: #59636e; --rule: #d9dee4; --page: #fff;
  --demand: #d3d9e0; --actual: #b3540a; --proposed: #0b62c4; --simulated: var(--proposed); }
@media (prefers-color-scheme: dark) { :root { --ink: #e6eaef; --dim: #9aa5b1; --rule: #333b45;
  --page: #12161b; --demand: #39434f; --actual: #f0a35c; --proposed: #6cb2ff; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--page);
  max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; margin-bottom: 0; } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }
p, figcaption { color: var(--dim); margin: .25rem 0; } figure { margin: 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: .75rem 0; }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.5rem .25rem 0;
  border-bottom: 1px solid var(--rule); }
td:not(:last-child) { white-space: nowrap; } .figures :is(td, th) + * { text-align: right; }
summary { cursor: pointer; } details { overflow-x: auto; margin: .5rem 0; }
svg { width: 100%; } svg text { fill: var(--dim); font-size: 12px; } line { stroke: var(--rule); }
path { fill: none; stroke: currentColor; stroke-width: 1.75; stroke-linejoin: round; }
path.demand { fill: currentColor; stroke: none; } path.actual { stroke-width: 5; opacity: .55; }
.demand { color: var(--demand); } .actual { color: var(--actual); }
.proposed { color: var(--proposed); } .simulated { color: var(--simulated); }
circle { fill: var(--proposed); } svg text.mark { fill: var(--ink); font-size: 15px; }
.proposals :is(td, th):nth-child(2) { text-align: left; white-space: normal; }
i { display: inline-block; width: 1rem; height: .5rem; margin-right: .4rem;
  background: currentColor; } figcaption span { margin-right: 1.25rem; }
"""


def html_report(title: str, outcomes: Outcomes) -> str:
    return "\n".join(_page(escape(title), outcomes)) + "\n"


def html_comparison(title: str, entries: list[comparison.Entry]) -> str:
    titles, *rows = comparison.table(entries)
    lines = [*_head(escape(title)), f"<p>{comparison.period(entries)}</p>"]
    lines.append(_table(titles, rows, "figures proposals"))
    if comparison.is_short_known(entries):
        lines += _scatter(entries)
    lines += ["<ul>", *(f"<li>{escape(note)}</li>" for note in comparison.notes(entries)), "</ul>"]
    for entry in entries:
        lines.append(f"<h2>{entry.mark}: {escape(entry.name)}</h2>")
        label = "proposed" if "name" in entry.outcome else "actual"
        for [timeline] in workload_timelines({label: entry.outcome}):
            lines.append(f"<p>{escape(workload_name(timeline))}</p>")
            lines += _chart({label: timeline}, *time_span(entry.outcome))
        lines.append(_actions("Scaling actions", entry.outcome))
    return "\n".join([*lines, "</main></html>"]) + "\n"


def _scatter(entries: list[comparison.Entry]) -> Iterator[str]:
    axes, left, width, top = comparison.Axes.of(entries), 2 * _LEFT, _WIDTH - 2 * _LEFT, 2 * _TOP
    size = f"{_LEFT + _WIDTH + _LEFT} {top + _HEIGHT + 2 * _BOTTOM}"
    yield f'<figure><svg viewBox="0 0 {size}" role="img" aria-label="{comparison.CHART_TITLE}">'
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = left + width * share, top + _HEIGHT * (1 - share)
        short = comparison.percent(axes.most_short * share)
        yield f'<line x1="{left}" x2="{left + width}" y1="{y}" y2="{y}"/>'
        yield f'<text x="{left - 20}" y="{y}" dy="4" text-anchor="end">{short}</text>'
        if not share or axes.dearest > axes.cheapest:
            cost = comparison.pod_hours(axes.cheapest + (axes.dearest - axes.cheapest) * share)
            yield f'<text x="{x}" y="{top + _HEIGHT}" dy="32" text-anchor="middle">{cost}</text>'
    spots: dict[tuple[int, int], list[comparison.Entry]] = defaultdict(list)
    for entry in entries:
        across, up = axes.place(entry)
        spots[round(left + width * across), round(top + _HEIGHT * (1 - up))].append(entry)
    for (x, y), here in spots.items():
        names = escape(", ".join(entry.name for entry in here))
        yield f'<circle cx="{x}" cy="{y}" r="5"><title>{names}</title></circle>'
        marks = " ".join(entry.mark for entry in here)
        yield f'<text class="mark" x="{x + 8}" y="{y - 6}">{marks}</text>'
    yield f"</svg><figcaption>{comparison.CHART_TITLE}.</figcaption></figure>"


def _head(title: str) -> Iterator[str]:
    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    yield f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    yield f"<title>{title}</title><style>{_STYLE}</style><main><h1>{title}</h1>"


def _actions(title: str, outcome: Json) -> str:
    actions = [
        (to_the_second(a["time"]), workload_name(a), f"{a['from']} → {a['to']}", a["reason"])
        for a in outcome["activities"]
    ]
    return _listing(title, ("Time", "Workload", "Pods", "Why"), actions)


def _page(title: str, outcomes: Outcomes) -> Iterator[str]:
    last = list(outcomes.values())[-1]
    start, end = time_span(last)
    yield from _head(title)
    times = " to ".join(to_the_second(last[key]) for key in ("start", "end"))
    yield f"<p>{age(end - start)}, from {times}</p>"
    yield from (f"<p>{escape(line)}</p>" for line in last["notes"] if line.startswith("Estimated"))
    yield _figures(outcomes, [outcome["summary"] for outcome in outcomes.values()])
    for each in workload_timelines(outcomes):
        yield f"<h2>{escape(workload_name(each[0]))}</h2>"
        yield from _chart(dict(zip(outcomes, each, strict=True)), start, end)
        if len(last["targets"]) > 1:
            yield _figures(outcomes, [timeline["summary"] for timeline in each])
    yield "<h2>What this assumes</h2><ul>"
    yield from (f"<li>{escape(line)}</li>" for line in last["notes"])
    if last["summary"]["underTimeshare"] is not None:
        yield (
            "<li>Capacity under and over demand are the pods that were missing or surplus, "
            "as a share of the demand, averaged over the whole time.</li>"
        )
    yield "</ul><h2>What happened</h2>"
    for outcome_name, outcome in outcomes.items():
        alarms = [(to_the_second(a["time"]), a["name"], a["state"]) for a in outcome["alarms"]]
        yield _actions(f"Scaling actions, {outcome_name}", outcome)
        if alarms:
            yield _listing(f"Alarm changes, {outcome_name}", ("Time", "Alarm", "State"), alarms)
    yield "</main></html>"


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    body = "".join(row("td", cells) for cells in rows)
    return f'<table class="{kind}">{row("th", titles)}{body}</table>'


def _figures(outcomes: Outcomes, summaries: list[Json]) -> str:
    titles = ["Measure", *map(str.title, outcomes)]
    if len(outcomes) > 1:
        titles.append("Change")
    return _table(titles, figures(summaries), "figures")


def _listing(title: str, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    more = (
        f"<p>Showing the first {_MAX_ROWS:,}. -o json lists all.</p>"
        if len(rows) > _MAX_ROWS
        else ""
    )
    table = _table(titles, rows[:_MAX_ROWS])
    is_open = " open" if 0 < len(rows) <= 20 else ""
    return f"<details{is_open}><summary>{title} ({len(rows):,})</summary>{more}{table}</details>"


def _chart(outcomes: dict[str, Json], start: float, end: float) -> Iterator[str]:
    first = next(iter(outcomes.values()))
    lines = {"demand": first["demand"]} | {
        outcome_name: timeline["ready"] for outcome_name, timeline in outcomes.items()
    }
    is_averaged = any(len(steps) > _MAX_EXACT_STEPS for steps in lines.values())
    if is_averaged:
        lines = {name: _averaged(steps, start, end) for name, steps in lines.items()}
    most = max((value for steps in lines.values() for _, value in steps), default=0)
    step = max(1, ceil(most / 4))

    def x(time: float) -> str:
        return f"{_LEFT + _WIDTH * (min(max(time, start), end) - start) / (end - start):.1f}"

    def y(value: float) -> str:
        return f"{_TOP + _HEIGHT * (1 - value / (step * (int(most / step) + 1))):.1f}"

    size = f"{_LEFT + _WIDTH + _LEFT} {_TOP + _HEIGHT + _BOTTOM}"
    yield f'<figure><svg viewBox="0 0 {size}" role="img" aria-label="Ready pods over time">'
    for value in range(0, int(most) + step + 1, step):
        yield f'<line x1="{x(start)}" x2="{x(end)}" y1="{y(value)}" y2="{y(value)}"/>'
        yield f'<text x="{_LEFT - 8}" y="{y(value)}" dy="4" text-anchor="end">{value}</text>'
    for time, label in _ticks(start, end):
        yield f'<text x="{x(time)}" y="{y(0)}" dy="20" text-anchor="middle">{label}</text>'
    for name, steps in lines.items():
        if steps:
            path = "".join(f"H{x(time)}V{y(value)}" for time, value in steps)
            closed = f"V{y(0)}Z" if name == "demand" else ""
            yield f'<path class="{name}" d="M{x(steps[0][0])} {y(0)}{path}H{x(end)}{closed}"/>'
    yield "</svg><figcaption>"
    yield from (
        f'<span><i class="{outcome_name}"></i>Ready pods, {outcome_name}</span>'
        for outcome_name in outcomes
    )
    if first["demand"]:
        yield f'<span><i class="demand"></i>Demand: {escape(first["demandBasis"])}</span>'
    averaged = f"Averages over {age((end - start) / _AVERAGED_COLUMNS)}. " if is_averaged else ""
    yield f"<span>{averaged}Times are UTC.</span></figcaption></figure>"


def _averaged(steps: list[list[float]], start: float, end: float) -> list[list[float]]:
    width = (end - start) / _AVERAGED_COLUMNS
    means = enumerate(averages(steps, start, end, _AVERAGED_COLUMNS))
    return [[start + index * width, mean] for index, mean in means if mean is not None]


def _ticks(start: float, end: float) -> Iterator[tuple[float, str]]:
    every = next((size for size in _TICKS if end - start <= 8 * size), 8 * _TICKS[-1])
    if every < 60:
        form = "%H:%M:%S"
    elif every < 21600:
        form = "%H:%M"
    elif every < 86400:
        form = "%d %b %H:%M"
    else:
        form = "%d %b"
    for time in range(ceil(start / every) * every, int(end) + 1, every):
        yield time, datetime.fromtimestamp(time, UTC).strftime(form)
