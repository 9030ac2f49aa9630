"""The analysis providers that query an HTTP server: `prometheus` and `web`."""

import asyncio
import json
from base64 import b64encode
from collections.abc import Awaitable, Callable
from dataclasses import replace

import msgspec

from tidelog.services.metrics import promql
from tidelog.services.metrics.analysis.redacting import REDACTED, Redactor
from tidelog.services.metrics.http_client import FetchError, Server, fetch
from tidelog.shared.analysis import jsonpath, range_query
from tidelog.shared.analysis.arguments import fill
from tidelog.shared.model.analysis.measurements import Fault, Json, Result, Scalar, Vector
from tidelog.shared.model.analysis.providers import OAuth2, Prometheus, Web
from tidelog.shared.model.base import Instant, Number, Seconds
from tidelog.shared.model.log import codec

MAX_RESULT_BYTES = 64 * 2**10
"""Results are limited because each is stored in the log, as the input of a commit."""

Ask = Callable[[Prometheus | Web, dict[str, str], Instant], Awaitable[Result]]


class _Token(msgspec.Struct):
    access_token: str


async def ask(provider: Prometheus | Web, secrets: dict[str, str], now: Instant) -> Result:
    """Take one measurement. Secrets are filled into the request and redacted from the response."""
    redactor, filled = Redactor(secrets.values()), fill(provider, secrets)
    try:
        if isinstance(filled, Web):
            return _bounded(await _ask_web(filled, redactor))
        return _bounded(await _ask_prometheus(filled, redactor, now))
    except FetchError as error:
        problem = str(FetchError(error.problem, redactor.text(error.response_text)))
    except ValueError as error:
        problem = redactor.text(str(error))
    where = provider.url if isinstance(provider, Web) else provider.address
    return Fault(f"asking {where[:200]} failed: {problem}")


async def ask_nobody(*_: object) -> Result:
    """Replaces `ask` in a simulation, which must not contact the user's servers."""
    return Fault("no server is asked in a simulation")


def _bounded(result: Result) -> Result:
    if len(codec.encode(result)) > MAX_RESULT_BYTES:
        raise FetchError(f"the result is over {MAX_RESULT_BYTES // 2**10} KiB. Ask for less")
    return result


async def _ask_prometheus(source: Prometheus, redactor: Redactor, now: Instant) -> Result:
    span = None
    if asked := source.range_query:
        start, end = (
            range_query.parse_time(asked.start, now),
            range_query.parse_time(asked.end, now),
        )
        span = promql.Span(start, end, range_query.parse_step(asked.step))
    server = await _server(source, source.address, source.timeout, redactor)
    kind, rows = await promql.query(server, source.query, span)
    values = [value for row in rows for value in row.values]
    if REDACTED in (redacted := redactor.data(values)):
        return Json(json.dumps(redacted))
    return Scalar(Number(values[0])) if kind == "scalar" else Vector(tuple(map(Number, values)))


async def _ask_web(web: Web, redactor: Redactor) -> Result:
    server = await _server(web, web.url, web.timeout_seconds, redactor)
    body = web.body.encode() or None
    if web.json_body is not None:
        body = codec.encode(web.json_body)
        if "content-type" not in server.headers:
            server = replace(server, headers={**server.headers, "content-type": "application/json"})
    response = await fetch(server, web.method, body=body)
    response.raise_for_status()
    # Searching a large answer takes a while, and alarms must not wait for that.
    return await asyncio.to_thread(_pick, response.text, web.json_path, redactor)


def _pick(text: str, path: str, redactor: Redactor) -> Json:
    try:
        found = jsonpath.matches(path, json.loads(text, parse_int=float))
        for first in found:
            # JSON can escape a lone surrogate, which cannot be stored as UTF-8.
            picked = json.dumps(redactor.data(first), ensure_ascii=False)
            return Json(picked.encode(errors="replace").decode())
    except json.JSONDecodeError:
        return Json(json.dumps(redactor.text(text), ensure_ascii=False))
    except RecursionError:
        raise FetchError("its answer nests too deep") from None
    raise FetchError("nothing in its answer matches the jsonPath", text)


async def _server(
    source: Prometheus | Web, url: str, timeout: Seconds, redactor: Redactor
) -> Server:
    # A Secret made from a file often ends in a newline, which no URL or header can hold.
    headers = {header.key.lower(): header.value.strip() for header in source.headers}
    if basic := source.authentication.basic_auth:
        headers["authorization"] = _basic(basic.username, basic.password, redactor)
    if oauth := source.authentication.oauth2:
        token = await _token(oauth, Server(oauth.token_url, timeout, {}, source.insecure), redactor)
        headers["authorization"] = f"Bearer {token}"
    return Server(url.strip(), timeout, headers, source.insecure)


def _basic(user: str, password: str, redactor: Redactor) -> str:
    encoded = b64encode(f"{user}:{password}".encode()).decode()
    redactor.add(encoded)
    return f"Basic {encoded}"


async def _token(oauth: OAuth2, server: Server, redactor: Redactor) -> str:
    """Get an OAuth2 token with the client credentials grant."""
    headers = {"authorization": _basic(oauth.client_id, oauth.client_secret, redactor)}
    form = {"grant_type": "client_credentials"}
    if oauth.scopes:
        form["scope"] = " ".join(oauth.scopes)
    try:
        response = await fetch(replace(server, headers=headers), "POST", body=form)
        response.raise_for_status()
        token = msgspec.json.decode(response.body, type=_Token).access_token
    except FetchError as error:
        raise FetchError(
            f"the tokenUrl gave no token, as {error.problem}", error.response_text
        ) from None
    except codec.UNREADABLE:
        raise FetchError("the tokenUrl's answer has no access_token") from None
    redactor.add(token)
    return token
