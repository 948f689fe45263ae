"""The schemas of the sections that describe a server: its address, its login and its TLS verification."""

import os
import re
from typing import Annotated, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from camtuner.config.parsers import (
    create_url_validator,
    create_validator,
)
from camtuner.config.section import LocalPath, Section
from camtuner.core.addresses import (
    normalize_mqtt_prefix,
    normalize_mqtt_url,
    normalize_nats_url,
    validate_nats_subject,
)


class Login(Section):
    """A username and the source of its password: an environment variable, a file or a systemd credential."""

    username: str | None = None
    """The user name. It requires exactly one of the three password keys. Omit all four keys if there is no login."""
    password_env: str | None = None
    """The name of an environment variable that holds the password."""
    password_file: LocalPath | None = None
    """A file that holds only the password."""
    password_credential: str | None = Field(None, pattern=r"^[\w.-]+$")
    """The name of a password file in the `credentials/` directory beside the configuration file. systemd passes these
    files to the service.
    """

    @model_validator(mode="after")
    def _check_password_source(self) -> Self:
        """Raises `ValueError` unless a login has exactly one password source with `username`, or none without it."""
        sources = (self.password_env, self.password_file, self.password_credential)
        source_count = sum(source is not None for source in sources)
        expected_count = 0 if self.username is None else 1
        if source_count != expected_count:
            raise ValueError(
                "give `username` with just one of `password_env`, `password_file` and `password_credential`"
            )
        return self


class ServerConfig(Login):
    """The keys that all servers share: a login, and a CA file or a pinned fingerprint to verify TLS with."""

    ca_file: LocalPath | None = None
    """A PEM file with the certificate authority to trust instead of the public ones."""
    certificate_sha256: str | None = None
    """The SHA-256 fingerprint of the only certificate to accept. `camtuner check` prints it for a self-signed
    certificate. It cannot be combined with `ca_file`.
    """

    @field_validator("certificate_sha256")
    @classmethod
    def _normalize_fingerprint(cls, text: str) -> str:
        """Returns a SHA-256 fingerprint as 64 lower-case hexadecimal digits, without colons or whitespace.

        Raises `ValueError` if `text` is not such a fingerprint.
        """
        digits = re.sub(r"[:\s]", "", text.lower())
        if not re.fullmatch(r"[0-9a-f]{64}", digits):
            raise ValueError("it should be 64 hexadecimal digits. Remove it, and `camtuner check` shows the right ones")
        return digits

    @model_validator(mode="after")
    def _check_certificate_keys(self) -> Self:
        """Raises `ValueError` if both `ca_file` and `certificate_sha256` are set, or if `ca_file` is unreadable."""
        if self.ca_file and self.certificate_sha256:
            raise ValueError("give `ca_file` or `certificate_sha256`, not both")
        if self.ca_file and not os.access(self.ca_file, os.R_OK):
            raise ValueError(f"`ca_file` {self.ca_file} cannot be read. Correct its path or its permissions")
        return self

    def check_scheme(self, url: str, secure_scheme: str) -> None:
        """Raises `ValueError` if certificate verification is configured but `url` does not use `secure_scheme`."""
        if (self.ca_file or self.certificate_sha256) and not url.startswith(f"{secure_scheme}:"):
            raise ValueError(
                f"a certificate is checked only over {secure_scheme.upper()}. Start `url` with {secure_scheme}://"
            )


class NatsConfig(ServerConfig):
    """The `nats` section of a camera: the NATS server and subject that supply its frames."""

    url: Annotated[str, create_validator(normalize_nats_url)]
    """The NATS server, such as `nats://127.0.0.1:4222`."""
    subject: Annotated[str, create_validator(validate_nats_subject)]
    """The subject on which the frames are published, such as `frames.gate`."""


class MqttConfig(ServerConfig):
    url: Annotated[str, create_validator(normalize_mqtt_url)]
    """The broker, as `mqtt://HOST:PORT`, or `mqtts://HOST:PORT` for TLS. Without a scheme, port 8883 selects TLS.
    Without TLS, the password is sent unencrypted.
    """
    prefix: Annotated[str, create_validator(normalize_mqtt_prefix)] = "camtuner"
    """The first part of each of camtuner's topics. Each daemon on a broker needs its own prefix, which must differ from
    `discovery_prefix`. RabbitMQ does not support a dot in it.
    """
    discovery_prefix: Annotated[str, create_validator(normalize_mqtt_prefix)] = "homeassistant"
    """Home Assistant's discovery prefix."""
    client_id: str | None = Field(None, max_length=128)
    """The client id, for a broker that accepts only certain ids. By default, it is derived from the host name and
    `prefix`.
    """
    client_certificate: LocalPath | None = None
    """A PEM file with a client certificate, for a broker that requires one. It requires TLS."""
    client_key: LocalPath | None = None
    """A PEM file with the unencrypted private key of `client_certificate`. Omit it if that file includes the key."""

    @field_validator("client_id")
    @classmethod
    def _check_client_id(cls, client_id: str | None) -> str | None:
        """Returns `client_id`. Raises `ValueError` unless it consists of visible ASCII characters."""
        if client_id is not None and not re.fullmatch(r"[!-~]+", client_id):
            raise ValueError("it should be ASCII letters, digits and punctuation, without spaces, such as camtuner-1")
        return client_id

    @model_validator(mode="after")
    def _check_distinct_prefixes(self) -> Self:
        """Raises `ValueError` if the daemon's status topic would be Home Assistant's."""
        if self.prefix == self.discovery_prefix:
            raise ValueError(
                "`prefix` equals `discovery_prefix`, so camtuner would overwrite Home Assistant's own topic "
                f"{self.prefix}/status. Choose another `prefix`"
            )
        return self

    @model_validator(mode="after")
    def _check_client_certificate(self) -> Self:
        """Raises `ValueError` for `client_key` without `client_certificate`, and for the latter without TLS."""
        if self.client_key and not self.client_certificate:
            raise ValueError("`client_key` is the key of a certificate. Add `client_certificate`")
        if self.client_certificate and not self.url.startswith("mqtts:"):
            raise ValueError("`client_certificate` is sent only over TLS. Start `url` with mqtts://")
        return self

    @model_validator(mode="after")
    def _check_url_scheme(self) -> Self:
        """Raises `ValueError` if `ca_file` or `certificate_sha256` is set but the broker's `url` is not `mqtts://`."""
        self.check_scheme(self.url, "mqtts")
        return self


class FrigateConfig(ServerConfig):
    url: Annotated[str, create_url_validator("http://frigate:5000 or https://192.0.2.5:8971")]
    """Frigate's URL, such as `http://frigate:5000` or `https://192.0.2.5:8971`."""

    @model_validator(mode="after")
    def _check_url_scheme(self) -> Self:
        """Raises `ValueError` if `ca_file` or `certificate_sha256` is set but Frigate's `url` is not `https://`."""
        self.check_scheme(self.url, "https")
        return self
