"""A request that is turned away before a route sees it."""

from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from interrupt_bridge.gateway import access
from interrupt_contracts import api

REST_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    408: "DEADLINE_EXCEEDED",
    503: "UNAVAILABLE",
    **dict.fromkeys((413, 414, 429, 431), "RESOURCE_EXHAUSTED"),
}
API_KINDS = {
    401: "SignedOut",
    403: "Forbidden",
    429: "TooMany",
    **dict.fromkeys((413, 414, 431), "TooLarge"),
}


class Refusal(Exception):
    def __init__(self, status: int, text: str, kind: str | None = None) -> None:
        self.status = status
        self.text = text
        self.kind = kind or API_KINDS.get(status, "Unreachable")
        """Its row in the table of errors."""

    def response(self, request: Request) -> Response:
        status = self.status
        # Without `close`, the server would go on to read a body that has been refused.
        headers = {"Connection": "close"}
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        if access.is_api(request.scope["path"]):
            body = api.Error(error=self.kind, text=self.text)
            return JSONResponse(body.model_dump(), status, headers)
        if not access.rest_method(request.method, request.scope["path"]):
            return PlainTextResponse(self.text, status, headers)
        error = {"code": status, "status": REST_STATUSES[status], "message": self.text}
        return JSONResponse({"error": error}, status, headers, A2A_JSON_MEDIA_TYPE)
