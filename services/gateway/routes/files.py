"""Static files of the dashboard and the sign-in page. They hold no data, so they are public.

Each file has its own route, so a path from a client never reaches the file system.
"""

from collections.abc import Iterator
from pathlib import Path

from aiohttp import web

from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.route import Access, Route

_GATEWAY = Path(__file__).parents[1]
_FOLDERS = {"/": _GATEWAY / "dashboard", "/sign-in/": _GATEWAY / "sign_in"}
_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".ico": "image/x-icon",
    ".js": "text/javascript; charset=utf-8",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}


def routes() -> Iterator[Route]:
    for prefix, folder in _FOLDERS.items():
        for file in folder.rglob("*"):
            if file.suffix in _TYPES:
                path = prefix + file.relative_to(folder).as_posix()
                yield _route(path.removesuffix("/index.html") or "/", file)


def _route(path: str, file: Path) -> Route:
    async def send(_: Call) -> web.FileResponse:
        headers = {"Content-Type": _TYPES[file.suffix], "Cache-Control": "no-cache"}
        return web.FileResponse(file, headers=headers)

    return Route("GET", path, send, access=Access.ANYONE)
