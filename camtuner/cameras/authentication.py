"""Builds the `Authorization` header for HTTP and RTSP: Digest (RFC 7616), or Basic where that is allowed."""

import base64
import hashlib
import re
import secrets
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from werkzeug.http import parse_dict_header, quote_header_value

from camtuner.cameras.base import LoginRefusedError, MissingCredentialsError

HASH_NAMES = {"SHA-512-256": "sha512_256", "SHA-256": "sha256", "MD5": "md5"}
"""The `hashlib` name of each supported Digest algorithm."""
SCHEME_PATTERN = re.compile(r"(?i)(?:^|,)\s*(basic|digest)(?=\s|,|$)")


class Account(NamedTuple):
    """Login credentials, and whether they may be sent with Basic authentication. Its `repr` hides them."""

    username: str | None = None
    password: str | None = None
    allow_basic: bool = False

    def __repr__(self) -> str:
        """Returns a fixed text that hides the user name and the password."""
        return "Account(...)"


class DigestAuthenticator:
    """Builds `Authorization` headers in response to one 401.

    It uses the first supported Digest challenge that the server offers, as the standard requires, and otherwise Basic.
    """

    def __init__(self, server: str, challenges: Iterable[str], account: Account) -> None:
        """Parses the `WWW-Authenticate` values in `challenges`. Raises `LoginRefusedError` if none is usable."""
        if account.username is None or account.password is None:
            raise MissingCredentialsError(server)
        self._username = account.username
        self._password = account.password
        self._nonce_counter = count(1)
        parts = SCHEME_PATTERN.split(", ".join(challenges))
        offers = [(scheme.lower(), fields) for scheme, fields in zip(parts[1::2], parts[2::2], strict=True)]
        digest_challenges = [_parse_challenge_fields(fields) for scheme, fields in offers if scheme == "digest"]
        self._digest_challenge = next(filter(_is_supported_challenge, digest_challenges), None)
        if self._digest_challenge:
            if not self._username.isascii():
                raise LoginRefusedError("Digest login cannot carry the name in `username`. Use an ASCII one.")
        elif len(digest_challenges) == len(offers) > 0:
            raise LoginRefusedError(
                f"{server} sent a Digest challenge of an unknown kind. Set the camera to MD5 or SHA-256."
            )
        elif not offers:
            raise LoginRefusedError(
                f"{server} offers neither Digest nor Basic login. Turn one of them on in the camera."
            )
        elif not account.allow_basic:
            raise LoginRefusedError(
                f"{server} offers only Basic login, which would send the password unencrypted. "
                "Turn on Digest there, use HTTPS, or set `allow_basic_over_http: true`."
            )

    @property
    def nonce(self) -> str | None:
        """The server's nonce from the Digest challenge, or None with Basic authentication."""
        return self._digest_challenge["nonce"] if self._digest_challenge else None

    @property
    def is_previous_nonce_stale(self) -> bool:
        """Whether the server reports that it rejected only the previous nonce, and not the password."""
        return (self._digest_challenge or {}).get("stale", "").lower() == "true"

    def build_authorization_header(self, method: str, target: str) -> str:
        """Returns the `Authorization` header value for one request with `method` and the request URI `target`."""
        challenge = self._digest_challenge
        if not challenge:
            return "Basic " + base64.b64encode(f"{self._username}:{self._password}".encode()).decode()
        algorithm = challenge.get("algorithm", "MD5").upper()

        def hash_parts(*parts: str) -> str:
            """Returns the hex digest of `parts` joined by colons, under the challenge's hash algorithm."""
            return hashlib.new(HASH_NAMES[algorithm.removesuffix("-SESS")], ":".join(parts).encode()).hexdigest()

        credentials_hash = hash_parts(self._username, challenge["realm"], self._password)
        client_nonce = secrets.token_hex(8)
        if algorithm.endswith("-SESS"):
            credentials_hash = hash_parts(credentials_hash, challenge["nonce"], client_nonce)
        qop_fields: dict[str, str] = {}
        if "qop" in challenge:
            qop_fields = {"nc": f"{next(self._nonce_counter):08x}", "cnonce": client_nonce, "qop": "auth"}
        response = hash_parts(credentials_hash, challenge["nonce"], *qop_fields.values(), hash_parts(method, target))
        fields = {
            "username": self._username,
            "realm": challenge["realm"],
            "nonce": challenge["nonce"],
            "uri": target,
            "response": response,
        }
        echoed_fields = {key: value for key, value in challenge.items() if key in ("opaque", "algorithm")}
        return "Digest " + ", ".join(
            f"{key}={quote_header_value(value, allow_token=key in ('algorithm', 'qop', 'nc'))}"
            for key, value in (fields | echoed_fields | qop_fields).items()
        )


def _parse_challenge_fields(text: str) -> dict[str, str]:
    """Returns the `key=value` fields of one challenge, with the keys in lower case."""
    return {key.lower(): value or "" for key, value in parse_dict_header(text).items()}


def _is_supported_challenge(challenge: dict[str, str]) -> bool:
    """Returns whether a Digest challenge is well formed, and has a supported algorithm and `qop`."""
    is_algorithm_supported = challenge.get("algorithm", "MD5").upper().removesuffix("-SESS") in HASH_NAMES
    qop_options = challenge.get("qop", "auth").replace(" ", "").split(",")
    has_required_fields = {"realm", "nonce"} <= challenge.keys()
    return is_algorithm_supported and "auth" in qop_options and has_required_fields and str(challenge).isprintable()
