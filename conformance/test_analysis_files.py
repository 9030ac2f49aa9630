"""Real analysis templates. They name outside hosts, so they are only read."""

from tests.support.manifests import read


def test_every_real_analysis_template_is_read_without_a_remark(reference):
    read_so_far = []
    for path in sorted((reference / "files/kubernetes").glob("*.yaml")):
        for text in path.read_bytes().split(b"\n---"):
            if b"\nkind: AnalysisTemplate" in text:
                manifests = read(text)
                assert manifests.errors + manifests.warnings == []
                read_so_far += manifests.documents
    assert len(read_so_far) == 5
