"""Authenticates the virtual camera's user by HTTP Digest (RFC 7616, with MD5) or by ONVIF's older username token."""

import base64
import hashlib
import secrets
from collections.abc import Callable

import flask
from flask_httpauth import HTTPDigestAuth

REALM = "AXIS_virtual"


class DigestLogin:
    """Verifies requests against one username and password."""

    def __init__(self, username: str, password: str) -> None:
        """Stores the account, and sets up HTTP Digest authentication for it with one fixed random nonce."""
        self._username = username
        self._password = password
        digest_auth = HTTPDigestAuth(realm=REALM)
        nonce = secrets.token_hex(16)
        digest_auth.get_password({username: password}.get)
        # By default Flask-HTTPAuth stores the nonce and the opaque value in a cookie, which camera clients ignore.
        digest_auth.generate_nonce(lambda: nonce)
        digest_auth.verify_nonce(lambda received_nonce: received_nonce == nonce)
        digest_auth.generate_opaque(lambda: REALM)
        digest_auth.verify_opaque(lambda _: True)
        self.authenticate_request: Callable[[], flask.Response | None] = digest_auth.login_required(lambda: None)
        """Returns None if the current request has valid Digest credentials, and otherwise the HTTP 401 challenge."""

    def matches_credentials(self, username: str, password: str) -> bool:
        """Returns whether the plain-text `username` and `password` are those of the account."""
        return secrets.compare_digest(f"{username}:{password}".encode(), f"{self._username}:{self._password}".encode())

    def is_valid_token(self, username: str, nonce: str, created: str, digest: str) -> bool:
        """Returns whether a WS-Security username token has the account's username and a correct password digest.

        `nonce` and `digest` are in Base64, and `created` is the token's timestamp as it was sent.
        """
        digest_input = base64.b64decode(nonce) + f"{created}{self._password}".encode()
        expected_digest = hashlib.sha1(digest_input, usedforsecurity=False).digest()
        return username == self._username and secrets.compare_digest(expected_digest, base64.b64decode(digest))
