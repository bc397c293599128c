"""The inbox's files, and signing in and out."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from pathlib import PurePath

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from interrupt_bridge import errors
from interrupt_bridge.client.grants import SIGN_IN_SECONDS, Forbidden, Keyring
from interrupt_bridge.gateway import json_limits
from interrupt_bridge.gateway.access import COOKIE
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.gateway.inbox import api, live
from interrupt_bridge.validation import first_problem

Endpoint = Callable[[Request], Awaitable[Response]]

SOURCES = ("script", "style", "img", "connect", "manifest", "worker")
HEADERS = {
    "Content-Security-Policy": "; ".join(
        [
            *(
                f"{name} 'none'"
                for name in ("default-src", "frame-ancestors", "base-uri", "form-action")
            ),
            *(f"{name}-src 'self'" for name in SOURCES),
        ]
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}
STATUSES: dict[type[Exception], int] = {
    Forbidden: 403,
    errors.UnknownRequest: 404,
    errors.SettingError: 400,
    errors.RedisUnavailable: 503,
}


class SignIn(BaseModel):
    token: str


def routes(fanout: Fanout, keyring: Keyring) -> list[Route]:
    page = {
        each.name: (each.read_bytes(), TYPES[suffix])
        for each in (files(__package__) / "page").iterdir()
        if (suffix := PurePath(each.name).suffix) in TYPES
    }

    async def file(request: Request) -> Response:
        body, kind = page.get(request.path_params.get("name", "index.html"), (None, None))
        return Response(body, 404 if body is None else 200, media_type=kind)

    async def without_slash(request: Request) -> Response:
        return RedirectResponse(f"../inbox?{request.url.query}".removesuffix("?"))

    table: list[tuple[str, str, Endpoint]] = [
        ("GET", "", file),
        ("GET", "/", without_slash),
        ("GET", "/static/{name}", file),
        ("POST", "/sign-in", partial(_sign_in, keyring)),
        ("POST", "/sign-out", partial(_sign_out, keyring)),
        ("GET", "/api/events", partial(live.events, fanout, live.HealthChecks())),
        ("GET", "/api/me", api.me),
        ("GET", "/api/prompt", api.prompt),
        ("GET", "/api/output", api.output),
        ("GET", "/api/history", api.history),
        ("GET", "/api/history.csv", api.history_as_csv),
        ("POST", "/api/answer", api.answer),
        ("POST", "/api/cancel", api.cancel),
    ]
    return [
        Route(f"/inbox{path}", partial(_serve, each), methods=[verb]) for verb, path, each in table
    ]


async def _serve(endpoint: Endpoint, request: Request) -> Response:
    try:
        await _check_limits(request)
        response = await endpoint(request)
    except ValidationError as error:
        response = JSONResponse({"error": "SettingError", "text": first_problem(error)}, 400)
    except errors.BridgeError as error:
        kind = next(
            c for c in type(error).__mro__ if c is Forbidden or c.__module__ == errors.__name__
        )
        response = JSONResponse(
            {"error": kind.__name__, "text": str(error)}, STATUSES.get(kind, 409)
        )
    response.headers.update(HEADERS)
    return response


async def _check_limits(request: Request) -> None:
    try:
        body = await request.json()
    except (ValueError, RecursionError):
        return  # A route that needs JSON says what is wrong.
    if problem := json_limits.problem(body):
        raise errors.SettingError(problem)


async def _sign_in(keyring: Keyring, request: Request) -> Response:
    token = SignIn.model_validate_json(await request.body()).token.strip().removeprefix("Bearer ")
    if (cookie := await keyring.sign_in(token)) is None:
        return JSONResponse({"error": "WrongToken", "text": "that token is not valid"}, 401)
    if earlier := request.cookies.get(COOKIE):
        await keyring.sign_out(earlier)
    # Behind a proxy, only the browser knows that the page is on TLS.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response = JSONResponse({})
    # With no path, the browser takes this route's folder, whatever prefix a proxy has added.
    response.set_cookie(
        COOKIE, cookie, SIGN_IN_SECONDS, path=None, secure=secure, httponly=True, samesite="strict"
    )
    return response


async def _sign_out(keyring: Keyring, request: Request) -> Response:
    await keyring.sign_out(request.cookies.get(COOKIE, ""))
    response = JSONResponse({})
    response.set_cookie(COOKIE, "", 0, path=None, httponly=True, samesite="strict")
    return response
