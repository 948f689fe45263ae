"""Opens a configured camera: creates its driver, and combines that with its frame source."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from camtuner.cameras.base import Camera, CameraError, Driver
from camtuner.cameras.frames.bursts import BurstReader
from camtuner.cameras.frames.frigate import FrigateFrameSource
from camtuner.cameras.frames.mjpeg import capture_mjpeg_frame, read_mjpeg_burst
from camtuner.cameras.frigate_api import FrigateApi
from camtuner.cameras.http import CameraHttp, ResponseListener
from camtuner.config.camera import CameraConfig
from camtuner.config.secrets import Passwords, read_login_password
from camtuner.config.vendors import VENDORS
from camtuner.core.clock import Clock
from camtuner.core.controls.device import Device
from camtuner.core.errors import require_extra
from camtuner.core.imaging.images import BgrImage


@dataclass(frozen=True)
class FrameSource:
    """The functions that capture frames from a source other than the driver, such as RTSP or Frigate."""

    capture_frame: Callable[[], BgrImage]
    get_burst_reader: Callable[[Clock], BurstReader | None] = lambda _: None


class CameraWithFrameSource:
    """A `Camera` that takes its settings from `driver` and its frames from `source`."""

    def __init__(self, driver: Camera, source: FrameSource, channel: int | None) -> None:
        self.read_settings = driver.read_settings
        self.write_settings = driver.write_settings
        self.capture_frame = source.capture_frame
        self.get_burst_reader = source.get_burst_reader
        self.get_signature = driver.get_signature
        self._driver = driver
        self._channel = channel

    def identify_device(self) -> Device:
        """Returns the driver's device. Raises `CameraError` if it has several channels and `channel` is not set."""
        device = self._driver.identify_device()
        if device.channel_count > 1 and self._channel is None:
            raise CameraError(
                f"The camera has {device.channel_count} channels, and the stream may show any of them. "
                "Set `channel` to the one that it shows, counted from 1."
            )
        return device


@contextmanager
def open_controls(config: CameraConfig, config_path: Path) -> Iterator[Camera]:
    """Yields the camera's driver without its configured frame source, which is sufficient for a restore."""
    with (
        closing(CameraHttp(config, read_login_password(config, config.name, config_path))) as http,
        _open_driver(http) as driver,
    ):
        yield driver


@contextmanager
def open_camera(
    config: CameraConfig,
    passwords: Passwords,
    on_response: ResponseListener | None = None,
    *,
    is_protocol_guessed: bool = False,
) -> Iterator[Camera]:
    """Yields the camera with its configured frame source, and closes its connections on exit.

    `on_response` receives each HTTP response of the camera. `is_protocol_guessed` means that `config.protocol` is
    unconfirmed, so the limit on rejected logins applies whatever the protocol is.
    """
    with ExitStack() as stack:
        http = stack.enter_context(
            closing(CameraHttp(config, passwords.camera, on_response, is_protocol_guessed=is_protocol_guessed))
        )
        driver = stack.enter_context(_open_driver(http))
        source = _open_frame_source(http, passwords.stream, stack)
        yield CameraWithFrameSource(driver, source, config.channel) if source else driver


def _open_driver(http: CameraHttp) -> closing[Driver]:
    """Imports and creates the driver for the configured protocol. The returned context manager closes it."""
    with require_extra("onvif"):  # Drivers are imported on demand, so only ONVIF users need this extra.
        driver_class = resolve_name(f"camtuner.cameras.drivers.{VENDORS[http.config.protocol].driver}")
        return closing(driver_class(http))


def _open_frame_source(http: CameraHttp, password: str | None, stack: ExitStack) -> FrameSource | None:
    """Returns the configured Frigate, NATS, RTSP or MJPEG source, or None to use the driver's snapshots."""
    config = http.config
    if config.frigate_frame_source:
        api = stack.enter_context(closing(FrigateApi(config.frigate_frame_source, password)))
        frames = FrigateFrameSource(api, config.frigate_camera_name, config.timeout_s)
        return FrameSource(frames.capture_frame, frames.get_burst_reader)
    if config.nats:
        from camtuner.cameras.frames.nats import NatsFrameSource, create_broker

        broker = create_broker(config.nats, password)
        return FrameSource(NatsFrameSource(broker, config.nats.subject, config.timeout_s).capture_frame)
    if config.rtsp:
        with require_extra("video"):
            from camtuner.cameras.frames.rtsp import create_rtsp_stream

        stream = create_rtsp_stream(http, config.rtsp, password)
        return FrameSource(stream.capture_frame, lambda _: stream.read_burst)
    if config.mjpeg:
        path = str(config.mjpeg)
        return FrameSource(partial(capture_mjpeg_frame, http, path), lambda _: partial(read_mjpeg_burst, http, path))
    return None
