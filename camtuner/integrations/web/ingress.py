"""Access control for the page behind Home Assistant's ingress proxy, which has already authenticated the user."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from werkzeug.wrappers import Request, Response

from camtuner.integrations.web.site import BaseApplication, RouteHandler, create_json_response

REQUEST_HEADER = "X-Camtuner-Request"
"""The header that `client.js` adds to each API request."""


@dataclass(frozen=True)
class IngressEndpoint:
    """The address at which the page is served for ingress, and the only peer that may connect to it."""

    host: str
    port: int
    proxy_address: IPv4Address | IPv6Address


class IngressApplication(BaseApplication):
    """A WSGI application that serves only the ingress proxy, and needs no token."""

    FRAME_ANCESTORS = "'self'"  # Home Assistant shows the page in an iframe of its own origin.

    def __init__(
        self, index_path: Path, routes: Mapping[tuple[str, str], RouteHandler], proxy_address: IPv4Address | IPv6Address
    ) -> None:
        super().__init__(index_path, routes)
        self._proxy_address = proxy_address

    def _check_client(self, client_address: str) -> Response | None:
        """Returns a 403 response for any peer but the proxy. Every other add-on can connect to this port."""
        if ip_address(client_address) == self._proxy_address:
            return None
        return create_json_response({"error": "Only Home Assistant's ingress is served. Open the page there."}, 403)

    def _check_authorization(self, request: Request) -> Response | None:
        """Returns a 403 response unless `request` comes from a script of the page's own origin.

        The proxy authenticates by a cookie, which a browser may also send for another origin. Such an origin cannot add
        `REQUEST_HEADER` without a CORS preflight, which this method rejects. Browsers send `Sec-Fetch-Site` only over
        HTTPS; it still protects the API if another proxy approves preflights.
        """
        is_same_origin = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        if is_same_origin and REQUEST_HEADER in request.headers:
            return None
        return create_json_response({"error": "Through ingress, only the page itself may use the API."}, 403)
