"""WSGI applications that serve a page's static files, and its API only to authorized clients."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from ipaddress import IPv4Network, IPv6Network, ip_address
from json import dumps
from pathlib import Path
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.wrappers import Request, Response

from camtuner.core.addresses import is_loopback
from camtuner.core.errors import InvalidInputError, as_camtuner_error

STATIC_DIRECTORY = Path(__file__).with_name("static")
MIME_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
CONTENT_POLICY = "default-src 'self'; img-src 'self' blob:; base-uri 'none'"
SECURITY_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

RouteHandler = Callable[[Request], Response]


class BaseApplication(ABC):
    """A WSGI application that serves static files and API routes. A subclass decides who may use them."""

    FRAME_ANCESTORS = "'none'"
    """The origins that may show the page in a frame, in the syntax of `Content-Security-Policy`."""

    def __init__(self, index_path: Path, routes: Mapping[tuple[str, str], RouteHandler]) -> None:
        """Serves `index_path` at `/`, with the files in its directory and in `STATIC_DIRECTORY`.

        `routes` maps a method and a path to a handler.
        """
        self._files = {f"/{file.name}": file for file in (*STATIC_DIRECTORY.iterdir(), *index_path.parent.iterdir())}
        self._files["/"] = index_path
        self._routes = routes

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Handles one WSGI request, adds the security headers, and returns the response body.

        An exception becomes a JSON error with its own HTTP status, 400 for invalid input, or else 503.
        """
        try:
            response = self._handle_request(Request(environ))
        except HTTPException as error:
            response = create_json_response({"error": error.name}, error.code or 400)
        except Exception as error:  # noqa: BLE001 (the server would log a traceback)
            status = 400 if isinstance(error, InvalidInputError) else 503
            response = create_json_response({"error": str(as_camtuner_error(error))}, status)
        response.headers.update(SECURITY_HEADERS)
        response.headers["Content-Security-Policy"] = f"{CONTENT_POLICY}; frame-ancestors {self.FRAME_ANCESTORS}"
        return response(environ, start_response)

    def _handle_request(self, request: Request) -> Response:
        """Returns the static file or the route's response for `request`, or the subclass's rejection.

        Static files need no authorization. Raises `NotFound` or `MethodNotAllowed` if no route matches.
        """
        client_address = (request.remote_addr or "").removeprefix("::ffff:")
        if rejection := self._check_client(client_address):
            return rejection
        method = "GET" if request.method == "HEAD" else request.method
        file = self._files.get(request.path)
        if method == "GET" and file:
            return Response(file.read_bytes(), mimetype=MIME_TYPES.get(file.suffix))
        if rejection := self._check_authorization(request):
            return rejection
        if handler := self._routes.get((method, request.path)):
            return handler(request)
        is_known_path = any(path == request.path for _, path in self._routes)
        raise MethodNotAllowed if is_known_path else NotFound

    @abstractmethod
    def _check_client(self, client_address: str) -> Response | None:
        """Returns an error response if nothing may be served to the peer at `client_address`, and otherwise None."""

    @abstractmethod
    def _check_authorization(self, request: Request) -> Response | None:
        """Returns an error response if `request` may not use the API, and otherwise None."""


class WebApplication(BaseApplication):
    """A WSGI application whose API routes require a bearer token.

    The token is sent in a header and never in a cookie, so a page from another origin cannot make a browser send it.
    """

    def __init__(
        self,
        index_path: Path,
        routes: Mapping[tuple[str, str], RouteHandler],
        token: str,
        tokenless_paths: Collection[str] = (),
        proxy: IPv4Network | IPv6Network | None = None,
    ) -> None:
        """Local clients need no token for the paths in `tokenless_paths`.

        With `proxy`, only clients in that network or on loopback are served.
        """
        super().__init__(index_path, routes)
        self._token = token
        self._tokenless_paths = tokenless_paths
        self._proxy = proxy

    def _check_client(self, client_address: str) -> Response | None:
        """Returns a 403 response if a proxy is configured, and `client_address` is neither in it nor loopback."""
        if not self._proxy or is_loopback(client_address) or ip_address(client_address) in self._proxy:
            return None
        return create_json_response(
            {"error": f"Only the proxy is served. If that is {client_address}, put it in `reverse_proxy`."}, 403
        )

    def _check_authorization(self, request: Request) -> Response | None:
        """Returns a 401 response if `request` needs the token, and that is missing or wrong."""
        if self._has_token(request) or (request.path in self._tokenless_paths and _is_local(request)):
            return None
        response = create_json_response({"error": "This needs the token, as `Authorization: Bearer TOKEN`."}, 401)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _has_token(self, request: Request) -> bool:
        """Returns whether the `Authorization` header of `request` has the page's bearer token, by a constant-time
        comparison.
        """
        authorization = request.headers.get("Authorization", "")
        return secrets.compare_digest(authorization.encode(), f"Bearer {self._token}".encode())


def create_json_response(value: object, status: int = 200) -> Response:
    """Returns an HTTP response with `value` serialized as its JSON body, and the code `status`."""
    return Response(dumps(value), status, mimetype="application/json")


def _is_local(request: Request) -> bool:
    """Returns whether both the client's address and the `Host` header of `request` are loopback.

    The header check prevents DNS rebinding, in which another site points its name at this machine to read the
    responses.
    """
    try:
        host = urlsplit(f"//{request.headers.get('Host', '')}").hostname
    except ValueError:
        return False
    return is_loopback(request.remote_addr or "") and is_loopback(host or "")
