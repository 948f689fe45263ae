"""The file format of `camtuner settings export`: a backup of the baseline settings that contains no password."""

import json
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from camtuner.cameras.base import CameraError
from camtuner.cameras.serials import is_placeholder_serial
from camtuner.config.parsers import normalize_keyword
from camtuner.core.controls.device import Device, ShutterControl
from camtuner.core.controls.renames import map_renamed_keys, rename_keys
from camtuner.core.controls.values import PROFILE_KEY, Value, Values, get_control_id
from camtuner.core.errors import InvalidInputError
from camtuner.store.records import CameraRecord

VERSION = 1
MAX_FILE_SIZE_KB = 256


_Name = Annotated[str, BeforeValidator(normalize_keyword)]
_Value = Annotated[Value, Field(union_mode="left_to_right")]


class SavedProfile(BaseModel):
    """The exported settings of one camera profile, such as day or night. The field names are keys of the file."""

    model_config = ConfigDict(str_strip_whitespace=True)

    owner: dict[_Name, _Value]
    """The baseline: the values that the user set."""
    first: dict[_Name, _Value]
    """The values that the profile had before camtuner first wrote to it."""
    is_monochrome: bool | None = None
    """Whether the latest frame in this profile was monochrome. None if that is unknown."""


class SavedIdentity(BaseModel):
    """The fields that match an exported entry to a device."""

    name: str
    model: str
    serial: str


class SavedCamera(SavedProfile, SavedIdentity):
    """One exported camera. The inherited profile fields describe the profile that was active at the export."""

    other_profiles: list[SavedProfile] = []
    renamed_controls: dict[str, str] = {}
    """The `Device.renamed_controls` that the keys of all profiles reflect. Earlier releases did not write it."""

    @classmethod
    def from_record(cls, record: CameraRecord) -> "SavedCamera":
        """Returns the export entry for `record`: its identity, and each profile's baseline and first values."""
        ownership = record.ownership
        history = ownership.histories[0]
        other_profiles = [
            SavedProfile(
                owner=ownership.baseline | profile.baseline,
                first=profile.first_values or ownership.initial_values,
                is_monochrome=profile.is_monochrome,
            )
            for profile in history.inactive
        ]
        return cls(
            name=record.identity.name,
            model=record.identity.model,
            serial=record.identity.serial,
            owner=ownership.baseline,
            first=ownership.first_values,
            is_monochrome=history.active.is_monochrome,
            other_profiles=other_profiles,
            renamed_controls=record.identity.renamed_controls,
        )

    def select_profile(self, values: Values, is_monochrome: bool | None) -> SavedProfile:
        """Returns the saved profile that is active on a camera whose current settings are `values`.

        Unless a profile matches exactly, the one with the fewest differing values must also agree with `is_monochrome`.
        Raises `InvalidInputError` if the choice is ambiguous.
        """
        profiles = [self, *self.other_profiles]
        difference_counts = [len(profile.owner.items() - values.items()) for profile in profiles]
        minimum_count = min(difference_counts)
        candidates = [
            profile for profile, count in zip(profiles, difference_counts, strict=True) if count == minimum_count
        ]
        same_lighting_profiles = [profile for profile in profiles if profile.is_monochrome == is_monochrome]
        if minimum_count and is_monochrome is not None and same_lighting_profiles:
            candidates = [profile for profile in candidates if profile in same_lighting_profiles]
        if not candidates or any(profile.owner != candidates[0].owner for profile in candidates):
            raise InvalidInputError(
                "The file holds several profiles of this camera, and it is not clear which one is active. In a copy "
                "of the file, put that one's values in `owner`, and remove `other_profiles`."
            )
        return candidates[0]


class SettingsFile(BaseModel):
    """The contents of a settings export file."""

    version: Literal[1]
    cameras: list[SavedCamera]

    @classmethod
    def from_records(cls, records: Iterable[CameraRecord]) -> "SettingsFile":
        """Returns an export of the baseline settings in `records`."""
        return cls(version=1, cameras=[SavedCamera.from_record(record) for record in records])

    @classmethod
    def from_file(cls, path: Path) -> "SettingsFile":
        """Reads the export file at `path`. Raises `InvalidInputError` if it is unreadable, too large or invalid."""
        remedy = "Give a file from `camtuner settings export`."
        try:
            with path.open("rb") as file:
                data = file.read(1024 * MAX_FILE_SIZE_KB + 1)
            if len(data) > 1024 * MAX_FILE_SIZE_KB:
                raise InvalidInputError(f"{path} is over {MAX_FILE_SIZE_KB} kB. {remedy}")
            document = json.loads(data)
            if (
                isinstance(document, dict)
                and isinstance(document.get("version"), int)
                and document["version"] > VERSION
            ):
                raise InvalidInputError(f"{path} was written by a newer camtuner. Upgrade this one.")
            return cls.model_validate(document)
        except OSError as error:
            raise InvalidInputError(f"Cannot read {path} ({error.strerror}). {remedy}") from None
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"])) or "the top-level object"
            raise InvalidInputError(f"{path}: {location} is missing or wrong. {remedy}") from None
        except (ValueError, RecursionError):
            raise InvalidInputError(f"{path} is not whole JSON text in UTF-8. {remedy}") from None

    def find_entry(self, device: Device, name: str, current_values: Values) -> SavedCamera:
        """Returns a copy of the entry for `device`, with its keys and values in the form that the device reports.

        An entry is matched by serial number or, if it has no real serial number, by the camera's `name` and model.
        Raises `CameraError` if no entry matches, and `InvalidInputError` if conflicting entries do.
        """
        matches = [camera for camera in self.cameras if _matches_device(camera, device, name)]
        if not matches:
            identity_text = f"the serial number {device.serial}" if device.serial else f"a {device.model} of this name"
            raise CameraError(f"The file has no camera with {identity_text}, so this one was left as it is.")
        if any(camera != matches[0] for camera in matches):
            raise InvalidInputError("The file has two different entries for this camera. Remove one.")
        entry = matches[0].model_copy(deep=True)
        new_keys = map_renamed_keys(entry.renamed_controls, device.renamed_controls)
        entry.renamed_controls = dict(device.renamed_controls)
        for profile in (entry, *entry.other_profiles):
            profile.owner = _normalize_values(rename_keys(profile.owner, new_keys), device, current_values)
            profile.first = _normalize_values(rename_keys(profile.first, new_keys), device, current_values)
        return entry


def _matches_device(camera: SavedCamera, device: Device, name: str) -> bool:
    """Returns whether the exported entry `camera` describes `device`, which is configured as `name`."""
    if is_placeholder_serial(camera.serial):
        return (camera.name, camera.model) == (name, device.model)
    return camera.serial.upper() in (device.serial.upper(), device.former_serial.upper())


def _normalize_values(file_values: Values, device: Device, current_values: Values) -> Values:
    """Returns `file_values` in the form that `device` reports. Raises `InvalidInputError` for an illegal value.

    A value in another form would never equal its read-back, so its write would appear to have failed. A value in
    `current_values` is legal even if its control does not offer it for tuning.
    """
    values = {}
    for name, file_value in file_values.items():
        if name == PROFILE_KEY:
            continue
        control = device.controls.get(get_control_id(name))
        if control is None and (reason := device.untunable_reasons.get(get_control_id(name))):
            raise InvalidInputError(f"This camera does not show {name} now. {reason}")
        if isinstance(control, ShutterControl) and name in device.renamed_controls.values():
            control = replace(control, span_s=(0, math.inf))  # The control's bounds are those of another field.
        value = None if control is None else control.normalize_value(file_value)
        if file_value == current_values.get(name):
            value = file_value
        if value is None:
            raise InvalidInputError(
                f"This camera cannot take a {name} of {file_value}. Correct the file, or remove that line."
            )
        values[name] = value
    return values
