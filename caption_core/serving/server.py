"""Where a server listens, and which requests it lets in."""

import asyncio
import contextlib
import ipaddress
import secrets
import socket
import urllib.parse
from collections.abc import Sequence

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from input_pipeline import UserError
from input_pipeline.errors import log

MOST_BYTES = 50 * 2**20  # in a request
MOST_WAITING = 32  # requests with a body
_PATIENCE = 60  # seconds, for each part of a body
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),  # a page's address may hold the token
]


def new_app() -> FastAPI:
    """With errors in OpenAI's form, and without the help pages, which load others' scripts."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.exception_handler(HTTPException)
    @app.exception_handler(UserError)
    async def refused(request: Request, error: Exception) -> JSONResponse:
        if isinstance(error, HTTPException):
            return refusal(error.status_code, error.detail)
        return refusal(507 if isinstance(error, OSError) else 400, str(error))

    @app.exception_handler(RequestValidationError)
    @app.exception_handler(ValidationError)
    async def invalid(request: Request, error: ValidationError) -> JSONResponse:
        causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
        return refusal(400, "; ".join(cause.removeprefix(": ") for cause in causes))

    return app


def refusal(status: int, message: str) -> JSONResponse:
    kind = "invalid_request_error" if status < 500 else "server_error"
    text = message.encode(errors="replace").decode()
    error = {"message": text, "type": kind, "param": None, "code": None}
    return JSONResponse({"error": error}, status, {"retry-after": "1"} if status == 503 else None)


class Server:
    """Takes its port at once, so that a busy one is refused before a model is loaded."""

    def __init__(
        self, host: str, port: int, token: str | None = None, names: Sequence[str] = ()
    ) -> None:
        if token and not (token.isascii() and token.isprintable() and " " not in token):
            raise UserError("Make the token of letters, digits and marks, with no spaces.")
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise UserError(
                f"Nothing can listen at {host}, port {port} ({error}). Choose another --port, or "
                "check --host."
            ) from None
        bound, self.port = self._socket.getsockname()[:2]
        self._address = ipaddress.ip_address(bound)
        own = socket.gethostname().partition(".")[0]
        own_names = [] if self._address.is_loopback else [own, f"{own}.local", socket.gethostname()]
        self._names = {name.lower() for name in ("localhost", host, *own_names, *names)}
        self._host = own if self._address.is_unspecified else f"[{host}]" if ":" in host else host
        # A proxy that passes another name on makes a local server as open as any.
        self.token = token or (secrets.token_urlsafe(18) if own_names or names else "")
        self._waiting = 0

    @property
    def url(self) -> str:
        return f"http://{self._host}:{self.port}"

    def run(self, app: ASGIApp) -> None:
        """Until Ctrl-C or SIGTERM."""
        if not self._address.is_loopback:
            log.warning(
                "Other machines can reach this server, and its traffic is not encrypted. If one "
                "does not know this machine's name, put its IP address there."
            )
        config = uvicorn.Config(
            self.guarded(app),
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=_PATIENCE,
        )
        uvicorn.Server(config).run([self._socket])

    def close(self) -> None:
        self._socket.close()

    def guarded(self, app: ASGIApp) -> ASGIApp:
        app = RequestBodyLimitMiddleware(app, MOST_BYTES)

        async def guard(scope: Scope, receive: Receive, send: Send) -> None:
            async def receive_in_time() -> Message:
                try:
                    return await asyncio.wait_for(receive(), _PATIENCE)
                except TimeoutError:
                    return {"type": "http.disconnect"}

            async def send_with_headers(message: Message) -> None:
                if "headers" in message:
                    message["headers"] = [*message["headers"], *_HEADERS]
                await send(message)

            if refused := self._why_not(Request(scope)):
                await refusal(*refused)(scope, receive, send_with_headers)
                return
            self._waiting += (has_body := scope["method"] != "GET")
            try:
                await app(scope, receive_in_time, send_with_headers)
            finally:
                self._waiting -= has_body

        return guard

    def _why_not(self, request: Request) -> tuple[int, str] | None:
        """From the headers alone, so that a refused body is never held."""
        header = request.headers.get
        if not self._is_ours(host := header("host", "")):
            return 403, f"This server is not {host:.100}. If it is, start it with --name."
        is_link = request.method == "GET" and header("sec-fetch-dest") == "document"
        is_foreign = header("sec-fetch-site") in ("cross-site", "same-site") and not is_link
        if is_foreign or header("origin") not in (None, f"http://{host}", f"https://{host}"):
            return 403, "This server does not answer other sites' pages."
        given = header("authorization", "").partition(" ")[2], request.query_params.get("token", "")
        if self.token and not any(
            secrets.compare_digest(each.encode(), self.token.encode()) for each in given
        ):
            return 401, "The token is missing or wrong. The server printed it as it started."
        if int(header("content-length", "0")) > MOST_BYTES:
            return 413, f"The request is past the limit of {MOST_BYTES // 2**20} MB."
        if request.method != "GET" and self._waiting >= MOST_WAITING:
            return 503, f"{MOST_WAITING} requests are waiting already. Try again shortly."
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine, but cannot take an address."""
        with contextlib.suppress(ValueError):
            name = urllib.parse.urlsplit(f"//{host}").hostname or ""
            if name in self._names:
                return True
            return ipaddress.ip_address(name).is_loopback or not self._address.is_loopback
        return False
