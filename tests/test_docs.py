"""The manual holds together, and tests run the commands of its guides."""

import re
from pathlib import Path

import click

from tests.support.guides import matches, transcript
from tidelog.cli import main

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
INDEX = ROOT / "docs/README.md"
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


def test_the_index_lists_every_page():
    assert {page.resolve() for page in PAGES} - {file for file, _ in links(INDEX)} == {INDEX}


def guides():
    """The pages that the index puts before its reference."""
    before, _ = INDEX.read_text().split("\n## Reference\n")
    return [INDEX.with_name(name) for name in re.findall(r"\]\(([\w-]+\.md)", before)]


def shell_steps(page):
    """Its transcripts, and each line of any other block that is not a manifest."""
    yield from transcript(page)
    for language, block in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL):
        if language not in {"console", "yaml"}:
            yield from ((line.partition(" #")[0].strip(), "...") for line in block.splitlines())


def steps_that_tests_run():
    """By page. A test names what it runs in its call of `transcript`."""
    found = {}
    for file in ROOT.glob("tests/*/test_*.py"):
        for call in re.findall(r'\btranscript\("(.+?)"(?:, "(.+?)")?\)', file.read_text()):
            found.setdefault(ROOT / call[0], []).extend(transcript(*call))
    return found


def test_a_test_runs_every_command_of_every_guide():
    run = steps_that_tests_run()
    assert {"start.md", "deploy.md", "incident.md"} <= {page.name for page in guides()}
    for page in guides():
        assert sorted(shell_steps(page)) == sorted(run.get(page, ())), page.name


def test_a_test_runs_every_command_of_the_readme():
    """It may quote a step of a guide, and leave out more of what that prints."""
    run = [step for steps in steps_that_tests_run().values() for step in steps]
    not_run = [
        command
        for command, printed in shell_steps(README)
        if not any(command == other and matches(printed, output) for other, output in run)
    ]
    assert not_run == ["make test"]  # Which is what runs this.


def test_the_page_of_commands_lists_every_one():
    rows = re.findall(r"^\| (`.*?) \| ", prose(ROOT / "docs/cli.md"), re.MULTILINE)
    listed = set(re.findall(r"`([a-z-]+)", " ".join(rows)))
    assert set(main.list_commands(click.Context(main))) - listed == set()
