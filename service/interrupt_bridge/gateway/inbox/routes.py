"""The inbox's files."""

import json
import re
from importlib.resources import files
from pathlib import PurePath

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from interrupt_bridge.gateway.access import BROWSER_HEADERS
from interrupt_bridge.gateway.error_table import ERRORS

TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}


def routes() -> list[Route]:
    page = {
        each.name: (each.read_bytes(), TYPES[suffix])
        for each in (files(__package__) / "page").iterdir()
        if (suffix := PurePath(each.name).suffix) in TYPES
    }
    shown = {name: row.words for name, row in ERRORS.items() if row.words}
    page["errors.js"] = f"export const ERRORS = {json.dumps(shown)};".encode(), TYPES[".js"]

    async def file(request: Request) -> Response:
        body, kind = page.get(request.path_params.get("name", "index.html"), (None, None))
        # The service worker serves the page, which lies outside of its own folder.
        headers = BROWSER_HEADERS | {"Service-Worker-Allowed": "../../inbox"}
        return Response(body, 404 if body is None else 200, headers, kind)

    async def manifest(request: Request) -> Response:
        """home-screen.js says why an app may need a key in the address at which it starts."""
        body, kind = page["app.webmanifest"]
        fields = json.loads(body)
        if re.fullmatch(r"[\w-]{1,100}", key := request.query_params.get("key", ""), re.ASCII):
            fields["start_url"] += f"#key={key}"
        return Response(json.dumps(fields), 200, BROWSER_HEADERS, kind)

    async def without_slash(request: Request) -> Response:
        address = f"../inbox?{request.url.query}".removesuffix("?")
        return RedirectResponse(address, headers=BROWSER_HEADERS)

    return [
        Route("/inbox", file),
        Route("/inbox/", without_slash),
        Route("/inbox/static/app.webmanifest", manifest),
        Route("/inbox/static/{name}", file),
    ]
