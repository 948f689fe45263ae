"""The precondition of a read-modify-write: the fetched document must match the reading that the write is based on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from camtuner.cameras.base import CameraError, DeviceBusyError, RequestRefusedError, StaleReadingError
from camtuner.cameras.drivers.transient_errors import UnsentWriteError
from camtuner.core.controls.device import Control
from camtuner.core.controls.values import Value, Values, get_control_id


@dataclass(frozen=True)
class Reading:
    """The control values and the profile signature from one read of the camera's settings."""

    values: Values = field(default_factory=dict)
    signature: str = ""


class ExpectedSettings:
    """The settings that the camera should have: the latest reading, updated by the driver's requests since then."""

    def __init__(self, controls: Mapping[str, Control], reading: Reading, *, is_exact: bool = False) -> None:
        """Starts from `reading`. `is_exact` means that the camera never chooses a field that a value omits."""
        self._is_exact = is_exact
        self.signature = reading.signature
        self._controls = controls
        self._candidates = {name: [value] for name, value in reading.values.items()}
        """The values that each control may have, oldest first. A request may be applied late, or get no reply."""
        self._is_partly_sent = False
        """Whether the camera may have executed a request of the current write."""

    def verify_reading(self, reading: Reading) -> None:
        """Checks that `reading` matches the expected settings.

        On a mismatch it raises `StaleReadingError`, or `CameraError` if part of the current write has already been
        sent.
        """
        is_match = all(self._is_expected(name, reading.values.get(name)) for name in self._candidates)
        if is_match and reading.signature == self.signature:
            return
        if self._is_partly_sent:
            raise CameraError("The camera's settings changed during a write, so only part of the write was sent.")
        raise StaleReadingError

    @contextmanager
    def track_write(self) -> Iterator[None]:
        """Wraps all requests of one write. If they succeed, only the newest value of each control is expected.

        A `DeviceBusyError` before the first request that changes the camera becomes an `UnsentWriteError`.
        """
        self._is_partly_sent = False
        try:
            yield
        except DeviceBusyError as error:
            if self._is_partly_sent:
                raise DeviceBusyError(str(error)) from None
            raise UnsentWriteError(str(error)) from None
        self._candidates = {name: values[-1:] for name, values in self._candidates.items()}

    @contextmanager
    def track_request(self, old_values: Values, new_values: Values) -> Iterator[None]:
        """Wraps one request that changes the camera from `old_values` to `new_values`.

        The changed values are added to the expected ones, unless the request is refused.
        """
        previous_candidates = dict(self._candidates)
        for name, value in new_values.items() - old_values.items():
            self._candidates[name] = [*self._candidates.get(name, []), value]
        was_partly_sent = self._is_partly_sent
        self._is_partly_sent = True
        try:
            yield
        except RequestRefusedError:
            self._candidates = previous_candidates
            self._is_partly_sent = was_partly_sent
            raise

    def _is_expected(self, name: str, value: Value | None) -> bool:
        """Returns whether `value` matches one of the expected values of control `name`.

        Fields that an expected value does not specify are ignored unless `is_exact`, as the camera chooses them.
        """
        if value is None:
            return False
        if self._is_exact:
            return value in self._candidates[name]
        control = self._controls[get_control_id(name)]
        fields = control.split_fields(value)
        return any(control.split_fields(candidate).items() <= fields.items() for candidate in self._candidates[name])
