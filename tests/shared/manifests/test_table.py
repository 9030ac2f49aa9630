import re

import pytest

from tidelog.shared.manifests.kinds.table import BODIES, MANIFESTS
from tidelog.shared.model.kinds import KINDS


def test_every_kind_has_a_row():
    assert MANIFESTS.keys() == KINDS.keys()


def test_only_read_only_kinds_have_no_manifest():
    without = {name for name, manifest in MANIFESTS.items() if manifest is None}
    assert without == {kind.name for kind in KINDS.values() if kind.read_only}


@pytest.mark.parametrize("kind", [*BODIES, "Stack", "Token"])
def test_a_kinds_manifest_is_in_a_file_named_after_it(kind):
    body = MANIFESTS[kind].body
    file = body.__module__.removeprefix("tidelog.shared.manifests.kinds.").partition(".")[0]
    assert (body.__name__, file) == (kind, re.sub(r"\B(?=[A-Z])", "_", kind).lower())
