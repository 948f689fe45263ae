"""Serves the daemon's web page and its HTTP API."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from camtuner.config.schema import Config
from camtuner.config.secrets import resolve_credential_path
from camtuner.core.addresses import parse_listen_address
from camtuner.core.http_server import serve_wsgi
from camtuner.integrations.camera_view import CameraFleet
from camtuner.integrations.web.api import HttpApi
from camtuner.integrations.web.certificate import ensure_certificate
from camtuner.integrations.web.ingress import IngressApplication, IngressEndpoint
from camtuner.integrations.web.link import ensure_token
from camtuner.integrations.web.site import STATIC_DIRECTORY, WebApplication
from camtuner.store import Store

INDEX_PATH = STATIC_DIRECTORY / "tuning.html"


@contextmanager
def serve_tuning_page(config: Config, config_path: Path, store: Store, fleet: CameraFleet) -> Iterator[None]:
    """Serves the page, its API, `/healthz` and `/metrics` at `config.listen` for the duration of the block."""
    # Behind a reverse proxy every request may come from loopback, so no path is exempt from the token.
    tokenless_paths = () if config.reverse_proxy else ("/healthz", "/metrics")
    routes = HttpApi(store, fleet).create_routes()
    application = WebApplication(
        INDEX_PATH, routes, ensure_token(store.directory), tokenless_paths, config.reverse_proxy
    )
    tls_paths = None
    if config.tls_certificate and config.tls_key:
        tls_paths = (
            resolve_credential_path(config.tls_certificate, config_path),
            resolve_credential_path(config.tls_key, config_path),
        )
    if config.needs_generated_certificate:
        pem_path = ensure_certificate(store.directory)
        tls_paths = (pem_path, pem_path)
    with serve_wsgi(application, *parse_listen_address(config.listen or ""), tls_paths):
        yield


@contextmanager
def serve_ingress_page(endpoint: IngressEndpoint, store: Store, fleet: CameraFleet) -> Iterator[None]:
    """Serves the page and its API to the ingress proxy of `endpoint` for the duration of the block."""
    application = IngressApplication(INDEX_PATH, HttpApi(store, fleet).create_routes(), endpoint.proxy_address)
    with serve_wsgi(application, endpoint.host, endpoint.port):
        yield
