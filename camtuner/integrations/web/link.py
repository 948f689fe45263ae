"""Manages the page's access token, and builds the link that contains it."""

import re
import secrets
import socket
from pathlib import Path

from camtuner.config.schema import Config
from camtuner.core.addresses import format_host, parse_listen_address
from camtuner.integrations.web.certificate import read_fingerprint
from camtuner.store.directory import StateDirectory

TOKEN_FILE = "page.token"


def ensure_token(state_directory: StateDirectory) -> str:
    """Returns the page's access token from `state_directory`, creating and storing one if there is no valid one."""
    token = _read_token(state_directory.path)
    if not token:
        token = secrets.token_urlsafe(24)
        state_directory.write_file(TOKEN_FILE, f"{token}\n".encode())
    return token


def get_page_url(config: Config) -> str:
    """Returns the page's URL, without the token: `page_url` if that is configured, or else one built from `listen`."""
    if config.page_url:
        return f"{config.page_url}/"
    host, port = parse_listen_address(config.listen or "")
    host = socket.gethostname() if host in ("0.0.0.0", "::") else format_host(host)
    scheme = "https" if config.tls_key or config.needs_generated_certificate else "http"
    return f"{scheme}://{host}:{port}/"


def format_certificate_note(config: Config) -> str:
    """Returns a sentence with the self-signed certificate's fingerprint, or "" if the page does not use one."""
    fingerprint = config.needs_generated_certificate and read_fingerprint(config.state_dir)
    return f"A browser will warn of its certificate, whose SHA-256 should be {fingerprint}." if fingerprint else ""


def get_page_link(config: Config) -> str | None:
    """Returns the page's URL with its token, or None if the page is disabled or has no token yet.

    The token is in the fragment, which a browser does not send to servers, so it stays out of their logs.
    """
    token = _read_token(config.state_dir)
    return f"{get_page_url(config)}#{token}" if config.listen and token else None


def _read_token(state_dir: Path) -> str | None:
    """Returns the token stored in `state_dir`, or None if it is missing or malformed."""
    try:
        token = (state_dir / TOKEN_FILE).read_text("latin-1").strip()
    except OSError:
        return None
    return token if re.fullmatch(r"[A-Za-z0-9_-]{32,256}", token) else None
