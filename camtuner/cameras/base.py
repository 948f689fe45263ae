"""The interface that every camera implements, and the errors that its methods raise."""

from typing import Protocol

from camtuner.core.controls.device import Device
from camtuner.core.controls.values import Values
from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.images import BgrImage

MAX_TEXT_LENGTH = 1000

CONFLICT_ADVICE = (
    "It may conflict with another setting. If this lasts, try the same value on the camera's own page to find that "
    "setting, or add the control to `locked`."
)
"""The remedy for a `SettingRefusedError` whose cause the camera does not give."""


class CameraError(CamtunerError):
    """A camera operation failed. Unless a subclass says otherwise, the request may still have been executed."""


class DeviceBusyError(CameraError):
    """The device cannot serve the request now, and may later. It says nothing about a control, a login or a channel."""


class RequestRefusedError(CameraError):
    """The request was definitely not executed."""


class SettingRefusedError(RequestRefusedError):
    """The camera rejected a value. It may have applied the other values of the same write."""


class StaleReadingError(RequestRefusedError):
    """A driver sent nothing, because the camera's settings differ from those of the latest `read_settings`."""

    def __init__(self) -> None:
        """Sets a fixed message that says that the write was not sent, because the settings had just changed."""
        super().__init__("The camera's settings changed just before a write, so the write was not sent.")


class LoginRefusedError(RequestRefusedError):
    """Authentication or authorization failed. An early retry would not help, and could trigger the camera's lockout."""


class PasswordRefusedError(LoginRefusedError):
    """The server rejected the user name or the password."""


class MissingCredentialsError(LoginRefusedError):
    """The server requires a login, and no credentials are configured."""

    def __init__(self, server: str) -> None:
        """Sets a message that says that `server` requires a login, and names the configuration keys to set."""
        super().__init__(f"{server} asks for a login. Set `username`, and `password_env` or `password_file`.")


class NotFoundError(RequestRefusedError):
    """The server does not have the requested path, channel or API."""


class NoControlsError(CameraError):
    """The camera exposes none of brightness, contrast, colour and sharpness."""

    def __init__(self) -> None:
        """Sets a fixed message that says that the camera has none of the four image controls."""
        super().__init__(
            "The camera shows none of the four image controls. Check `channel`, and give the account operator rights."
        )


class UnreadableSettingsError(CameraError):
    """The camera's response is malformed, or lacks a setting that the driver needs."""

    def __init__(self) -> None:
        """Sets a fixed message that says that the camera did not report its image settings."""
        super().__init__("The camera did not report its image settings. Check `protocol`; if this lasts, restart it.")


class CameraReplacedError(CameraError):
    """The camera at the configured address has a different serial number than when it was identified."""

    def __init__(self) -> None:
        """Sets a fixed message that says that another camera now answers at the address."""
        super().__init__("Another camera now answers at this address. Its own settings will be saved first.")


class TlsError(RequestRefusedError):
    """The TLS handshake or the certificate check failed, so the request was not sent."""


class UnusableFrameError(CameraError):
    """One frame is missing, corrupt or frozen. The next frame may be valid."""


class Camera(Protocol):
    """Provides the settings and the frames of one camera. Every method has a timeout, and raises `CameraError`."""

    def identify_device(self) -> Device:
        """Returns the camera's model, serial number and controls.

        Call it before any other method, and again after a failure, because another camera may have taken over the
        address.
        """

    def capture_frame(self) -> BgrImage:
        """Returns a current frame as a BGR image."""

    def read_settings(self) -> Values:
        """Returns the current value of each control."""

    def get_signature(self) -> str:
        """Returns a digest of the per-profile image fields that camtuner never writes.

        The digest is from the latest `read_settings`, so this method sends no request. A change of the digest is
        evidence of a profile switch. It is empty if there are no such fields, or if the driver addresses each profile
        explicitly.
        """

    def write_settings(self, values: Values) -> None:
        """Sends `values` to the camera. Only the guard may call this method.

        A normal return does not prove that the values took effect.
        """


class Driver(Camera, Protocol):
    """A `Camera` for one vendor API. Its constructor takes a `CameraHttp`."""

    def close(self) -> None:
        """Logs out of any session that the camera would otherwise keep open. It never raises."""


def sanitize_text(text: str) -> str:
    """Truncates `text` and removes unprintable characters, so that a camera's text is safe in a log or a terminal."""
    return "".join(filter(str.isprintable, text[:MAX_TEXT_LENGTH]))
