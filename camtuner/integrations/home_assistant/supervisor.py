"""Reads the MQTT service from the Supervisor's API, and makes it the default `mqtt` section."""

import os
import socket
from contextlib import closing
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from pydantic import BaseModel, SecretStr, ValidationError

from camtuner.config.loading import DEFAULT_MQTT_VARIABLE
from camtuner.config.servers import MqttConfig
from camtuner.core.addresses import format_host
from camtuner.core.errors import CamtunerError

TIMEOUT_S = 10.0
MAX_RESPONSE_BYTES = 64 * 1024
PASSWORD_VARIABLE = "CAMTUNER_DEFAULT_MQTT_PASSWORD"


class SupervisorError(CamtunerError):
    """The Supervisor provides no usable MQTT service. The message never quotes its response, which has a password."""


class MqttService(BaseModel):
    """The broker that another add-on has registered with the Supervisor."""

    host: str
    port: int
    ssl: bool = False
    username: str = ""
    password: SecretStr = SecretStr("")


class _ServiceResponse(BaseModel):
    data: MqttService


class _UnixConnection(HTTPConnection):
    """An HTTP connection over a Unix socket."""

    def __init__(self, socket_path: Path) -> None:
        super().__init__("localhost")
        self._socket_path = socket_path

    def connect(self) -> None:
        """Connects to the socket's path instead of a TCP port."""
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT_S)
        self.sock.connect(os.fspath(self._socket_path))


@dataclass(frozen=True)
class SupervisorApi:
    """The Supervisor's API. Newer versions give each add-on a Unix socket, and deprecate TCP with a token."""

    host: str
    port: int
    token: str | None = field(repr=False)
    socket_path: Path | None

    def fetch_mqtt_service(self) -> MqttService:
        """Returns the registered broker. Raises `SupervisorError` if there is none, or if the request fails."""
        status, body = self._send_request("/services/mqtt")
        if status == HTTPStatus.BAD_REQUEST:
            raise SupervisorError("No add-on provides an MQTT broker.")
        if status != HTTPStatus.OK:
            raise SupervisorError(f"The Supervisor answered the request for its MQTT service with HTTP {status}.")
        try:
            return _ServiceResponse.model_validate_json(body).data
        except ValidationError:
            raise SupervisorError("The Supervisor's description of its MQTT service is malformed.") from None

    def _send_request(self, path: str) -> tuple[int, bytes]:
        """Returns the status and the body of `GET path`. Raises `SupervisorError` if there is no response."""
        connection: HTTPConnection
        headers = {}
        if self.socket_path and self.socket_path.is_socket():
            connection = _UnixConnection(self.socket_path)
        elif self.token:
            connection = HTTPConnection(self.host, self.port, timeout=TIMEOUT_S)
            headers["Authorization"] = f"Bearer {self.token}"
        else:
            raise SupervisorError("The Supervisor provided neither its socket nor SUPERVISOR_TOKEN.")
        try:
            with closing(connection):
                connection.request("GET", path, headers=headers)
                response = connection.getresponse()
                return response.status, response.read(MAX_RESPONSE_BYTES)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise SupervisorError(f"The Supervisor did not answer ({cause}).") from None


def create_mqtt_environment(service: MqttService) -> dict[str, str]:
    """Returns the environment variables that make `service` the broker of a configuration without an `mqtt` section.

    Nothing is written to disk, so a broker that changes its password is followed at the next start. Raises
    `SupervisorError` if the broker's address is invalid.
    """
    scheme = "mqtts" if service.ssl else "mqtt"
    keys = {"url": f"{scheme}://{format_host(service.host)}:{service.port}"}
    environment = {}
    password = service.password.get_secret_value()
    if service.username and password:
        keys |= {"username": service.username, "password_env": PASSWORD_VARIABLE}
        environment[PASSWORD_VARIABLE] = password
    try:
        section = MqttConfig.model_validate(keys)
    except ValidationError:
        raise SupervisorError("The Supervisor's MQTT service has an invalid host or port.") from None
    environment[DEFAULT_MQTT_VARIABLE] = section.model_dump_json(exclude_defaults=True)
    return environment
