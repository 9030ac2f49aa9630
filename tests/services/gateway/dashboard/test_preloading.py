import re

from tests.support.paths import ROOT

FOLDER = ROOT / "services/gateway/dashboard"


def imported_by(module):
    for path in re.findall(r'from "(\.[^"]+)"', module.read_text()):
        yield (other := (module.parent / path).resolve())
        yield from imported_by(other)


def test_the_page_preloads_exactly_what_its_first_drawing_imports():
    preloaded = re.findall(r'modulepreload" href="/(.+?)"', (FOLDER / "index.html").read_text())
    assert {FOLDER / path for path in preloaded} == set(imported_by(FOLDER / "js/main.js"))
