"""Which Service a real HAProxy gives a host and a path to."""

import random
import re
import string
from urllib.parse import quote

import pytest

from tests.support import manifests
from tests.support.ingress import backend, ingress, manifest, rule


async def answers(site, cases):
    return {case: await site.who(*case) for case in cases}


async def test_paths_match_by_whole_segments_and_the_longest_wins(site):
    await site.apply(
        ingress(
            rule("exact.test", "/cart", "a", "Exact"),
            rule("exact.test", "/shelf/", "b", "Exact"),
            rule("prefix.test", "/cart", "a"),
            rule("prefix.test", "/cart/items/", "b"),
            rule("prefix.test", "/help", "c", "ImplementationSpecific"),
            rule("tie.test", "/cart", "a"),
            rule("tie.test", "/cart", "b", "Exact"),
            rule("tie.test", "/", "c", port="http"),
        )
    )
    cases = {
        ("exact.test", "/cart"): "a",
        ("exact.test", "/cart?page=2"): "a",
        ("exact.test", "/cart/"): 404,
        ("exact.test", "/CART"): 404,
        ("exact.test", "/cart/x"): 404,
        ("exact.test", "/shelf/"): "b",
        ("exact.test", "/shelf"): 404,
        ("prefix.test", "/cart"): "a",
        ("prefix.test", "/cart/"): "a",
        ("prefix.test", "/cart/itemsx"): "a",
        ("prefix.test", "/cart/items"): "b",
        ("prefix.test", "/cart/items/7"): "b",
        ("prefix.test", "/carts"): 404,
        ("prefix.test", "/Cart"): 404,
        ("prefix.test", "/help/me"): "c",
        ("prefix.test", "/"): 404,
        ("tie.test", "/cart"): "b",
        ("tie.test", "/cart/"): "a",
        ("tie.test", "/other"): "c",
    }
    assert await answers(site, cases) == cases


async def test_a_host_is_tried_then_its_wildcard_then_no_host_then_the_default(site):
    await site.apply(
        ingress(rule("www.shop.test", "/own", "a"), rule("*.shop.test", "/own/deep", "b"))
    )
    cases = {
        ("www.shop.test", "/own/deep"): "a",
        ("WWW.Shop.Test:8080", "/own"): "a",
        ("www.shop.test.", "/own"): "a",
        ("x.shop.test", "/own/deep"): "b",
        ("x.shop.test", "/own"): 404,
        ("y.x.shop.test", "/own/deep"): 404,
        ("shop.test", "/own/deep"): 404,
        ("www.shop.test/own", "/"): 400,
    }
    assert await answers(site, cases) == cases
    await site.apply(
        ingress(rule("", "/any", "c"), rule("*.shop.test", "/any/x", "b"), name="more"),
        ingress(name="default", defaultBackend=backend("a")),
    )
    cases = {
        ("www.shop.test", "/any/x"): "b",
        ("www.shop.test", "/any"): "c",
        ("www.shop.test", "/else"): "a",
        ("unknown.test", "/any"): "c",
        ("unknown.test", "/else"): "a",
    }
    assert await answers(site, cases) == cases


async def test_a_hosts_requests_never_fall_through_to_another_namespace(site):
    await site.apply(
        ingress(rule("", "/", "a")), ingress(rule("theirs.test", "/x", "a"), namespace="other")
    )
    cases = {("theirs.test", "/"): 404, ("theirs.test", "/x"): 503, ("else.test", "/"): "a"}
    assert await answers(site, cases) == cases


async def test_patterns_match_in_any_case_and_rewrite_the_path(site, apps):
    await site.apply(
        ingress(rule("x.test", "/api(/|$)(.*)", "a"), nginx={"rewrite-target": "/v1/$2"}),
        ingress(rule("x.test", "/u/[0-9]+$", "b"), name="regex", nginx={"use-regex": "true"}),
        ingress(rule("x.test", "/", "c"), name="plain"),
        ingress(rule("x.test", "/odd[\\d-z]$*", "a"), name="odd", nginx={"use-regex": "true"}),
    )
    cases = {("x.test", "/API/a:b?c=d"): "a", ("x.test", "/u/7"): "b", ("x.test", "/apix"): "c"}
    assert await answers(site, cases) == cases
    assert [app.requests[0].raw_path for app in apps] == ["/v1/a:b?c=d", "/u/7", "/apix"]
    assert "is left out" in site.status("odd").problems[0], "RE2 takes it, and PCRE does not"


async def test_a_thousand_hosts_are_added_at_once_with_no_reload(site):
    await site.apply(ingress(rule("x.test", "/", "a")))
    worker = await site.worker()
    await site.apply(ingress(*(rule(f"h{n}.test", "/", "abc"[n % 3]) for n in range(1000))))
    assert [await site.who(f"h{n}.test") for n in (0, 500, 997, 1000)] == ["a", "c", "b", 404]
    assert await site.worker() == worker


PIECES = [
    *string.punctuation,
    *("a", "B", " ", "é", "\n", "\r", "\t", "\0", "%2f", "%[src]", "${HOME}", "\\1", "\\x41"),
    *("<<", "; show info", "\\;", "@1 ", "-i", "#0x1"),
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
async def test_hosts_paths_patterns_and_rewrites_stay_text(site, apps, seed):
    """Whatever the reader accepts matches just itself, added live, loaded from disk and removed."""
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randint(1, 5)))

    cases = []
    while len(cases) < 60:
        host = f"h{len(cases)}{text() if chance.random() < 0.2 else ''}.test"
        path, target, nginx = f"/p{text()}x", f"/t{text()}x", {}
        sent = quote(path, safe=re.sub("[?#]", "", string.punctuation))
        if (form := len(cases) % 3) == 1:
            nginx = {"use-regex": "true"}
            path = f"{re.escape(sent)}$"
        elif form == 2:
            path, sent, nginx = "/old", "/old", {"rewrite-target": target}
        source = manifest(rule(host, path, "a", "Exact"), name=f"i{len(cases)}", nginx=nginx)
        if not (found := manifests.read(source)).errors:
            cases.append((found.documents[0], host, sent, target if form == 2 else sent))

    async def check():
        for _, host, sent, received in cases:
            assert await site.who(host, sent) == "a", (host, sent)
            assert apps[0].requests[-1].raw_path == received
            assert await site.who(host, f"{sent}y") == 404
        assert await site.who("bystander.test") == "b"

    await site.apply(ingress(rule("bystander.test", "/", "b")))
    worker = await site.worker()
    await site.apply(*(document for document, *_ in cases))
    await check()
    assert await site.worker() == worker
    await site.apply(site.service("causes-a-reload", apps[0].address))
    await check()
    await site.apply(*(ingress(rule(h, "/new", "c"), name=each.name) for each, h, *_ in cases))
    assert site.applied.ingress.problems == ()
    assert {await site.who(host, sent) for _, host, sent, _ in cases} == {404}
