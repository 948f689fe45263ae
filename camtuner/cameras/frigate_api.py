"""A client for Frigate's HTTP API. Errors never quote a response, because Frigate's configuration can hold secrets."""

import json
from collections.abc import Mapping
from typing import Any

import requests
import urllib3

from camtuner.cameras.base import (
    CameraError,
    DeviceBusyError,
    LoginRefusedError,
    MissingCredentialsError,
    NotFoundError,
    TlsError,
)
from camtuner.cameras.connection import Connection, describe_root_cause, fetch_certificate_fingerprint
from camtuner.cameras.http import MAX_FRAME_MB, Query
from camtuner.config.servers import FrigateConfig

TIMEOUT_S = 5.0
CACHE_BYPASS_HEADERS = {"X-Cache-Bypass": "1"}
"""Without this header, Frigate's nginx answers from a cache of the last 5 s of JSON responses."""
LOGIN_REJECTION_STATUSES = (400, 401)
"""The statuses of a login with a wrong user name or password. Frigate 0.14 sends 400."""


class FrigateApi:
    """A connection to one Frigate server. It logs in when Frigate requires that."""

    def __init__(self, config: FrigateConfig, password: str | None, timeout_s: float = TIMEOUT_S) -> None:
        self.url = config.url
        self._config = config
        self._password = password
        self.timeout_s = timeout_s
        """The time limit of each request, including any login."""
        self._connection: Connection | None = None

    def get_json(self, path: str, query: Query | None = None) -> Any:
        """Sends a GET request for `/api/{path}`, and returns the parsed JSON body.

        Raises `CameraError` if the request fails or the body is not JSON.
        """
        try:
            return json.loads(self.get(path, query)[0])
        except ValueError:
            raise self.create_invalid_response_error() from None

    def get(self, path: str, query: Query | None = None) -> tuple[bytes, Mapping[str, str]]:
        """Sends a GET request for `/api/{path}`, and returns the body and the headers. Raises `CameraError`."""
        connection = self._connection or Connection(self._config, "Frigate")
        self._connection = connection
        try:
            future = connection.submit(lambda: self._send_authenticated_get(connection.session, path, query))
            return future.result(self.timeout_s)
        except (TimeoutError, requests.Timeout, urllib3.exceptions.ReadTimeoutError):
            self.close()
            raise CameraError(
                f"Frigate at {self.url} did not answer in {self.timeout_s:g} s. Check the address, and its load."
            ) from None
        except requests.exceptions.SSLError as error:
            if fingerprint := fetch_certificate_fingerprint(self.url, self.timeout_s):
                remedy = f"If the certificate is Frigate's, set `certificate_sha256: {fingerprint}` under `frigate`."
            else:
                remedy = "Try http://."
            raise TlsError(f"HTTPS to Frigate at {self.url} failed ({describe_root_cause(error)}). {remedy}") from None
        except (OSError, UnicodeError, urllib3.exceptions.HTTPError) as error:
            self.close()
            raise CameraError(
                f"Cannot reach Frigate at {self.url} ({describe_root_cause(error)}). Check the address, "
                "and that it runs."
            ) from None

    def create_invalid_response_error(self) -> CameraError:
        """Returns the error to raise for a response that does not match Frigate's API."""
        return CameraError(
            f"{self.url} does not answer as Frigate does. Give http:// with its port 5000, or https:// with 8971."
        )

    def close(self) -> None:
        """Closes the connection to Frigate, if there is one, without blocking. The next request opens a new one."""
        if self._connection:
            self._connection.close()
        self._connection = None

    def _send_authenticated_get(
        self, session: requests.Session, path: str, query: Query | None
    ) -> tuple[bytes, Mapping[str, str]]:
        """Returns the body and the headers of `path`. After a 401, it logs in and retries once.

        Raises `CameraError` for any final status but 200, or an oversized body.
        """

        def send_request(method: str, path: str, **options: Any) -> requests.Response:
            """Sends an HTTP request to Frigate's `/api/{path}`, with no redirects, and returns the unread response."""
            address = f"{self.url}/api/{path}"
            options |= {"headers": CACHE_BYPASS_HEADERS, "timeout": self.timeout_s}
            return session.request(method, address, stream=True, allow_redirects=False, **options)

        response = send_request("GET", path, params=query)
        if response.status_code == 401:  # Frigate's token expires after one day.
            if not self._config.username:
                raise MissingCredentialsError(f"Frigate at {self.url}")
            credentials = {"user": self._config.username, "password": self._password}
            with send_request("POST", "login", json=credentials) as login_response:
                self._check_login_status(login_response.status_code)
                # The token is sent in a header, because its cookie may be marked Secure although a proxy uses HTTP.
                token = next(iter(login_response.cookies.values()), "")
                session.headers["Authorization"] = f"Bearer {token}"
            response = send_request("GET", path, params=query)
        with response:
            if response.status_code == 404 and "/" in path:
                raise NotFoundError("Frigate has no such camera. Set `frigate_name` to its name there.")
            self._check_status(response.status_code)
            body = response.raw.read(MAX_FRAME_MB << 20, decode_content=True)
            if len(body) >= MAX_FRAME_MB << 20:
                raise self.create_invalid_response_error()
            return body, response.headers

    def _check_login_status(self, status: int) -> None:
        """Raises a `CameraError` that names the cause, unless the HTTP `status` of a login is 200."""
        if status in LOGIN_REJECTION_STATUSES:
            raise LoginRefusedError(f"Frigate at {self.url} refused the login. Correct the user's name or password.")
        if status == 404:
            raise LoginRefusedError(
                f"{self.url} asks for a login, but Frigate's own authentication is off. Give an address that does "
                "not pass through the proxy, such as Frigate's port 5000."
            )
        self._check_status(status)

    def _check_status(self, status: int) -> None:
        """Raises a `CameraError` that names the cause, unless the HTTP `status` is 200."""
        if status == 401:
            raise LoginRefusedError(
                f"Frigate at {self.url} accepted the login and then rejected its token. Check that any proxy forwards "
                "the Authorization header."
            )
        if status == 403:
            raise LoginRefusedError(
                f"Frigate at {self.url} forbids the request (HTTP 403). Give the user a role with access to the camera."
            )
        if status == 429:
            raise DeviceBusyError(f"Frigate at {self.url} limits the rate of logins or requests (HTTP 429). Try later.")
        if status >= 500:
            raise CameraError(f"Frigate at {self.url} answers with HTTP {status}. Check its log.")
        if status == 404:
            raise NotFoundError(str(self.create_invalid_response_error()))
        if status != 200:
            raise self.create_invalid_response_error()
