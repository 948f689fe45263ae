"""Gives each ONVIF video source a permanent channel number.

ONVIF has no channel numbers, and many recorders list only the sources that are online. A position in that list would
select another camera whenever an earlier one is offline.
"""

import hashlib
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from camtuner.cameras.base import DeviceBusyError, NotFoundError
from camtuner.cameras.login_store import get_shared_state_directory
from camtuner.core.files import replace_state_file

FORMAT_VERSION = 1
MIN_COMPOUND_NUMBER = 100
"""Source numbers from this one up, such as 101 and 201, encode more than the channel."""

_file_lock = threading.Lock()


class _ChannelFile(BaseModel):
    """The content of `onvif-channels-*.json`."""

    version: int
    tokens: list[str] = []


def get_device_key(hardware_id: str, url: str, device_info: dict[str, str]) -> str:
    """Returns the key of a device's `ChannelMap`: its `hardware_id`, or else its `url` and its model."""
    return hardware_id or f"{url} {device_info.get('Model')}"


class ChannelMap:
    """The source tokens of one device, in the order in which they were first listed. All processes share it."""

    def __init__(self, device_key: str) -> None:
        """Creates the map of the device that `device_key` identifies, without reading its file."""
        self.tokens: list[str] = []
        """The token of each channel. It takes precedence over the file, which may have been lost or rebuilt."""
        digest = hashlib.sha256(device_key.encode()).hexdigest()[:16]
        self._path = get_shared_state_directory() / f"onvif-channels-{digest}.json"

    def select_source(self, listed_tokens: Sequence[str], channel: int | None, bound_token: str = "") -> str:
        """Adds the new sources among `listed_tokens` to the map, and returns the token of `channel`.

        `bound_token`, the source that still has tuned settings, overrides the map and leaves its file unchanged.
        Raises `NotFoundError` for a channel that was never listed, and `DeviceBusyError` for one that is offline.
        """
        with _file_lock:
            stored_file = _load_file(self._path)
            known_tokens = list(dict.fromkeys([*self.tokens, *stored_file.tokens]))
            if channel is None and len(listed_tokens) == len(self.tokens or known_tokens) == 1:
                known_tokens = []  # A firmware update may rename the source of a single-sensor camera.
            self.tokens = list(dict.fromkeys([*known_tokens, *listed_tokens]))
            if not bound_token and self.tokens != stored_file.tokens and stored_file.version <= FORMAT_VERSION:
                _save_tokens(self._path, self.tokens)
        if not bound_token and (channel or 1) > len(self.tokens):
            raise NotFoundError(
                f"The camera has no channel {channel}: its channel count is {len(self.tokens)}. "
                "Correct `channel`, or check that a recorder's cameras are online."
            )
        token = bound_token or self.tokens[(channel or 1) - 1]
        if token not in listed_tokens:
            raise DeviceBusyError(
                f"Channel {channel or 1} is offline: the device no longer lists its video source. Check its camera. "
                f"If the device has renamed its sources, stop camtuner and delete {self._path}."
            )
        return token

    def find_numbered_channel(self, token: str) -> int | None:
        """Returns the channel that the number in `token` implies, if that differs from its channel in this map.

        Returns None if they agree, or if the tokens are not a series such as `Source001`, `Source003`.
        """
        matches = [re.fullmatch(r"(\D*)(\d{1,3})", known_token) for known_token in self.tokens]
        number_by_token = {match[0]: int(match[2]) for match in matches if match}
        prefixes = {match[1] for match in matches if match}
        if len(self.tokens) == 1 or len(number_by_token) < len(self.tokens) or len(prefixes) > 1:
            return None
        lowest_number = min(number_by_token.values())
        if lowest_number >= MIN_COMPOUND_NUMBER:
            return None
        numbered_channel = number_by_token[token] + (1 if lowest_number == 0 else 0)
        return None if numbered_channel == self.tokens.index(token) + 1 else numbered_channel


def _load_file(path: Path) -> _ChannelFile:
    """Returns the content of `path`. It has no tokens if the file is missing, invalid or of another version."""
    try:
        stored_file = _ChannelFile.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return _ChannelFile(version=FORMAT_VERSION)
    return stored_file if stored_file.version == FORMAT_VERSION else _ChannelFile(version=stored_file.version)


def _save_tokens(path: Path, tokens: list[str]) -> None:
    """Writes `tokens` to `path` if possible. A read-only disk must not prevent a restore."""
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_state_file(path, _ChannelFile(version=FORMAT_VERSION, tokens=tokens).model_dump_json().encode())
