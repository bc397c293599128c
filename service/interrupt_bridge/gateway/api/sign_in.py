"""A browser's sign-in: a cookie that no script can read, and a key that only the page has."""

from pydantic import Field
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response

from interrupt_bridge.client import pairing_codes
from interrupt_bridge.client.devices import SIGN_IN_SECONDS
from interrupt_bridge.client.grants import SignIn, digest_of
from interrupt_bridge.errors import SettingError
from interrupt_bridge.gateway.api import device_labels
from interrupt_bridge.gateway.api.call import Call
from interrupt_contracts import api

KEY_HEADER = "Inbox-Key"
WRONG_TOKEN = {"error": "WrongToken", "text": "that token is not valid"}
WRONG_CODE = {"error": "WrongCode", "text": "that pairing code is used, expired or mistyped"}


class Credentials(api.Model):
    token: str = Field(description="A token, or a pairing code or its link.")


class SignedIn(api.Model):
    key: str = Field(description=f"Send it as the header `{KEY_HEADER}`, beside the cookie.")


def of_request(request: HTTPConnection) -> SignIn | None:
    # A page can give a WebSocket no header but its subprotocols, so there the key is the last one.
    key = request.headers.get(KEY_HEADER) or ["", *request.scope.get("subprotocols", ())][-1]
    cookie = request.cookies.get(_cookie_name(key))
    return SignIn(cookie=cookie, key=key) if key and cookie else None


async def begin(call: Call, credentials: Credentials) -> Response:
    secret = credentials.token.strip().removeprefix("Bearer ")
    label = device_labels.of(call.request.headers.get("user-agent", ""))
    made = await call.devices.sign_in(secret, label)
    if made is None:
        refusal = WRONG_CODE if pairing_codes.normalized(secret) else WRONG_TOKEN
        return JSONResponse(refusal, 401)
    response = JSONResponse(SignedIn(key=made.key).model_dump())
    await _end(call, response)
    return _with_cookie(call, response, made)


async def renew(call: Call, _: api.Done) -> Response:
    current = await _current(call)
    await call.devices.renew(current.digest)
    return _with_cookie(call, JSONResponse({}), current)


async def device_id(call: Call) -> str:
    return (await _current(call)).digest


async def _current(call: Call) -> SignIn:
    """The guard may have let the request in for a bearer token."""
    current = of_request(call.request)
    if current is None or await call.keyring.of_sign_ins([current]) == [None]:
        raise SettingError("this is for a browser that has signed in, and not for a bearer token")
    return current


def _with_cookie(call: Call, response: Response, sign_in: SignIn) -> Response:
    # Behind a proxy, only the browser knows that the page is on TLS.
    secure = call.request.headers.get("origin", call.request.url.scheme).startswith("https")
    # With no path, the browser takes this route's folder, whatever prefix a proxy has added.
    response.set_cookie(
        _cookie_name(sign_in.key),
        sign_in.cookie,
        SIGN_IN_SECONDS,
        path=None,
        secure=secure,
        httponly=True,
        samesite="strict",
    )
    return response


async def end(call: Call, _: api.Done) -> Response:
    response = JSONResponse({})
    await _end(call, response)
    return response


async def _end(call: Call, response: Response) -> None:
    if earlier := of_request(call.request):
        await call.devices.end(earlier.digest)
        name = _cookie_name(earlier.key)
        response.set_cookie(name, "", 0, path=None, httponly=True, samesite="strict")


def _cookie_name(key: str) -> str:
    """Gateways on one host share the browser's cookies, so each sign-in has a name of its own."""
    return f"bridge_sign_in_{digest_of(key)[:12]}"
