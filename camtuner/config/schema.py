"""The schema of the configuration file's top level, with the checks that span several sections."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    Field,
    IPvAnyNetwork,
    field_validator,
    model_validator,
)

from camtuner.config.camera import CameraConfig
from camtuner.config.location import Location
from camtuner.config.parsers import (
    create_url_validator,
    create_validator,
)
from camtuner.config.section import LocalPath, Section
from camtuner.config.servers import FrigateConfig, MqttConfig
from camtuner.core.addresses import (
    is_loopback,
    normalize_listen_address,
    parse_listen_address,
)
from camtuner.core.errors import InvalidInputError
from estimators.service.protocol import is_local_address

MAX_CAMERA_COUNT = 64
MAX_PROXY_ADDRESS_COUNT = 2**20
"""Maximum size of the `reverse_proxy` network without TLS. It is the size of Docker's whole address range."""
DEFAULT_STATE_DIR = Path("/var/lib/camtuner")


class Config(Section):
    """The whole configuration file, after `defaults` has been merged into each camera."""

    state_dir: LocalPath = DEFAULT_STATE_DIR
    """The directory for your settings, the journal and what was learnt. Only one daemon can use it at a time."""
    interval_s: float = Field(5.0, ge=0.05, le=300)
    """The time between polls, in seconds. Each decision uses the last three frames."""
    estimator: str | None = None
    """The address of a separate estimator service, such as `tcp://127.0.0.1:5570`. Without it, the daemon uses its
    built-in service.
    """
    estimator_key: LocalPath | None = None
    """The `client.key` file from `camtuner estimator keys`. It is required if `estimator` is on another machine."""
    listen: Annotated[str, create_validator(normalize_listen_address)] | None = None
    """The address of the web page and the HTTP API, as `HOST:PORT`. Without it, neither is served."""
    tls_certificate: LocalPath | None = None
    """A PEM file with your own certificate for the web page. It requires `tls_key`."""
    tls_key: LocalPath | None = None
    """A PEM file with the private key of `tls_certificate`."""
    reverse_proxy: IPvAnyNetwork | None = None
    """The address of a reverse proxy in front of the web page. Other clients are then refused, except on loopback. It
    requires `listen`.
    """
    page_url: Annotated[str, create_url_validator("https://cameras.example/camtuner")] | None = None
    """The public URL of the web page, such as `https://cameras.example/camtuner`. It requires `listen`."""
    mqtt: MqttConfig | None = None
    """The MQTT broker. In the Home Assistant add-on, the default is the Supervisor's broker."""
    frigate: FrigateConfig | None = None
    """The Frigate server."""
    location: Location | None = None
    """The site's coordinates, for `sunset` and `sunrise` in `hours`."""
    cameras: tuple[CameraConfig, ...] = Field(min_length=1, max_length=MAX_CAMERA_COUNT)
    """One entry for each camera, or for each channel of a recorder."""

    @model_validator(mode="before")
    @classmethod
    def _copy_location_to_cameras(cls, document: object) -> object:
        """Returns the parsed YAML `document` with its `location` copied to each camera entry that has none."""
        if not (isinstance(document, dict) and "location" in document and isinstance(document.get("cameras"), list)):
            return document
        inherited_values = {"location": document["location"]}
        entries = [inherited_values | entry if isinstance(entry, dict) else entry for entry in document["cameras"]]
        return document | {"cameras": entries}

    @field_validator("estimator")
    @classmethod
    def _check_estimator_address(cls, address: str) -> str:
        """Returns the estimator service's `address`. Raises `ValueError` unless it is `tcp://host:port` or
        `ipc://path`.
        """
        if not re.fullmatch(r"tcp://[\w.-]+:\d{1,5}|ipc://.+", address):
            raise ValueError("it should look like tcp://127.0.0.1:5570. Leave it out to use the built-in service")
        return address

    @model_validator(mode="after")
    def _check_web_page_keys(self) -> Self:
        """Raises `ValueError` if the web page's keys are inconsistent.

        `tls_certificate` and `tls_key` need each other, and `reverse_proxy` and `page_url` need `listen`. Without TLS,
        `reverse_proxy` may cover at most `MAX_PROXY_ADDRESS_COUNT` addresses.
        """
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("give `tls_certificate` and `tls_key` together")
        if (self.reverse_proxy or self.page_url) and not self.listen:
            raise ValueError("`reverse_proxy` and `page_url` are for the page. Add `listen`, or remove them")
        if self.reverse_proxy and not self.tls_key and self.reverse_proxy.num_addresses > MAX_PROXY_ADDRESS_COUNT:
            raise ValueError(
                "`reverse_proxy` covers too many addresses. Give the proxy's own address, or its own network"
            )
        return self

    @property
    def needs_generated_certificate(self) -> bool:
        """Whether camtuner must generate a TLS certificate for the web page.

        On a non-loopback address, others could watch the cameras unless the page is encrypted. A configured certificate
        or a reverse proxy provides that encryption otherwise.
        """
        is_exposed = self.listen and not is_loopback(parse_listen_address(self.listen)[0])
        return bool(is_exposed and not (self.tls_key or self.reverse_proxy))

    @model_validator(mode="after")
    def _attach_frigate_to_cameras(self) -> Self:
        """Stores the `frigate` section on each camera that sets `frigate_frames`.

        Raises `ValueError` if a camera sets `frigate_frames` or `frigate_name` and that section is missing.
        """
        for camera in self.cameras:
            if (camera.frigate_name or camera.frigate_frames) and not self.frigate:
                raise ValueError(f"'{camera.name}' refers to Frigate. Add the section `frigate`, with its `url`")
            camera._frigate = self.frigate if camera.frigate_frames else None
        return self

    @model_validator(mode="after")
    def _check_estimator_key(self) -> Self:
        """Raises `ValueError` if a remote `estimator` has no `estimator_key`, or the key has no `estimator`."""
        if self.estimator and not self.estimator_key and not is_local_address(self.estimator):
            raise ValueError(
                "an `estimator` on another machine needs `estimator_key`. `camtuner estimator keys` makes it"
            )
        if self.estimator_key and not self.estimator:
            raise ValueError(
                "`estimator_key` is for a separate service. Add its address as `estimator`, or remove the key"
            )
        return self

    @model_validator(mode="after")
    def _check_cameras_unique(self) -> Self:
        """Raises `ValueError` if two cameras have the same name, address or NATS subject."""
        subjects = [f"{camera.nats.subject} at {camera.nats.url}" for camera in self.cameras if camera.nats]
        names = [camera.name for camera in self.cameras]
        addresses = [camera.address for camera in self.cameras]
        for label, values in {"name": names, "url": addresses, "NATS subject": subjects}.items():
            duplicates = [value for value in values if values.count(value) > 1]
            if duplicates:
                raise ValueError(f"two cameras have the {label} '{duplicates[0]}'. Keep one entry for each camera")
        return self

    def select_cameras(self, name: str | None) -> tuple[CameraConfig, ...]:
        """Returns a tuple with the configuration of the camera called `name`, or of all cameras for None.

        Raises `InvalidInputError` for an unknown name.
        """
        matching_cameras = tuple(camera for camera in self.cameras if name in (None, camera.name))
        if matching_cameras:
            return matching_cameras
        names = ", ".join(camera.name for camera in self.cameras)
        raise InvalidInputError(f"No camera is named '{name}'. Choose from: {names}.")

    def select_single_camera(self, name: str | None) -> CameraConfig:
        """Returns the camera called `name`, or the only camera for None.

        Raises `InvalidInputError` if `name` is unknown, or if it is None and there are several cameras.
        """
        selected_camera, *other_cameras = self.select_cameras(name)
        if other_cameras:
            names = ", ".join(camera.name for camera in self.cameras)
            raise InvalidInputError(f"There are several cameras. Choose one with --camera: {names}.")
        return selected_camera
