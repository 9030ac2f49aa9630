"""The manual holds together. tests/e2e/test_guides.py runs its transcripts."""

import re
from pathlib import Path

import click

from tidelog.cli import main

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """Those within the project, each as a file and an anchor."""
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page)):
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in (README, *PAGES)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES} <= {file for file, _ in links(README)}


def test_the_page_of_commands_lists_every_one():
    rows = re.findall(r"^\| (`.*?) \| ", prose(ROOT / "docs/cli.md"), re.MULTILINE)
    listed = set(re.findall(r"`([a-z-]+)", " ".join(rows)))
    assert set(main.list_commands(click.Context(main))) - listed == set()
