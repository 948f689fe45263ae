"""Applies the user's decisions about the baseline: `resolve`, `restore --first`, `restore --at` and an import."""

from dataclasses import replace

from pydantic import BaseModel

from camtuner.core.controls.device import Control
from camtuner.core.controls.formatting import format_values
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.controls.renames import UNAVAILABLE_PREFIX, map_renamed_keys, rename_keys
from camtuner.core.controls.values import PROFILE_KEY, Value, Values, get_control_id
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.events import ReasonCode
from camtuner.guard.ownership import updates
from camtuner.guard.pause import is_paused_by_keep, start_pause
from camtuner.guard.writer import SettingsWriter
from camtuner.store.commands import Command
from camtuner.store.export import SettingsFile
from camtuner.store.ownership_report import format_resolve_command
from camtuner.store.records import create_indefinite_pause


class Resolution(BaseModel):
    """The arguments of a `camtuner resolve` command, in which the user settles an ambiguous baseline."""

    values: dict[str, str]
    """The user's value of each ambiguous control, as typed."""
    forget_inactive: bool
    """Whether to stop reporting tuned values in inactive profiles and in controls that are no longer reported."""


class EarlierBaseline(BaseModel):
    """The arguments of a `restore --at` command."""

    values: Values
    renamed_controls: dict[str, str]
    """The `Device.renamed_controls` that the keys of `values` reflect. The device has not been identified yet."""


def apply_resolution(writer: SettingsWriter, command: Command) -> None:
    """Sets the baseline of ambiguous controls to the values in a `resolve` command, and restores that baseline.

    With `forget_inactive`, it also stops reporting unreachable tuned values. Raises `InvalidInputError` for an unknown
    or unambiguous control, or an illegal value.
    """
    resolution = Resolution.model_validate_json(command.data)
    ownership = writer.ownership
    for name, text in resolution.values.items():
        if name not in ownership.baseline_candidates:
            raise InvalidInputError(
                f"The camera has no control '{name}'. Choose from: {', '.join(ownership.baseline_candidates)}."
            )
        candidates = writer.ownership.ambiguous_controls.get(name)
        if candidates is None:
            raise InvalidInputError(
                f"Your {name} is not in doubt in the active profile. `camtuner status` shows what is. "
                "To change a setting, use the camera's own page."
            )
        value = _parse_value(name, text, candidates, writer.device.controls[get_control_id(name)])
        ownership = updates.choose_baseline(ownership, name, value)
    if resolution.forget_inactive:
        ownership = updates.discard_unreachable_values(ownership)
    writer.apply_baseline_decision(ownership, "You said which settings are yours.")


def restore_earlier_baseline(writer: SettingsWriter, command: Command) -> Values:
    """Makes earlier settings the baseline and restores them, for `restore --first` or `restore --at`.

    Returns the earlier values that were skipped because the camera does not report their controls at present.
    """
    if command.action == "restore first":
        values = writer.ownership.all_first_values
    else:
        earlier_baseline = EarlierBaseline.model_validate_json(command.data)
        new_keys = map_renamed_keys(earlier_baseline.renamed_controls, writer.device.renamed_controls)
        values = rename_keys(earlier_baseline.values, new_keys)
    settings = {name: value for name, value in values.items() if name != PROFILE_KEY}
    baseline = {name: value for name, value in settings.items() if name in writer.ownership.values}
    # Profiles can have equal baselines. The undo of a keep would then succeed in the wrong one, and change nothing.
    is_unchanged = command.action == "restore at" and baseline.items() <= writer.ownership.baseline.items()
    if is_unchanged and updates.has_inactive_keep(writer.ownership, baseline):
        raise CamtunerError(
            "Not applied: the active profile has these settings already, and `keep` replaced them in another one. "
            "Run this while that profile is active."
        )
    _replace_baseline(writer, baseline, {}, "Earlier settings of yours were put back on request.")
    return {name: value for name, value in settings.items() if name not in baseline}


def describe_skipped_values(skipped_values: Values) -> str:
    """Returns a user message that names the `skipped_values` of `restore_earlier_baseline`, with the remedy."""
    values_text = ", ".join(
        f"{name.removeprefix(UNAVAILABLE_PREFIX)} {value}" for name, value in skipped_values.items()
    )
    return (
        f"Only partly restored: {values_text} could not be written, because the camera does not report those controls "
        "in its present mode. Select a mode that has them and run this again, or set them by hand."
    )


def import_baseline(writer: SettingsWriter, command: Command) -> str:
    """Makes the exported settings in `command` the camera's baseline, restores them, and returns a user message.

    Raises `CamtunerError` if the file has no entry, profile or control that matches the camera, or if the settings
    change while the profile is being identified.
    """
    ownership = writer.ownership
    settings_file = SettingsFile.model_validate_json(command.data)
    entry = settings_file.find_entry(writer.device, command.camera, ownership.values)
    profile = entry.select_profile(ownership.values, writer.monitor.read_infrared_mode(ownership.values))
    if unknown_names := profile.owner.keys() - ownership.values.keys():
        raise InvalidInputError(
            f"This camera has no {min(unknown_names)}. Import the file with the `protocol` that made it, "
            "and in the same exposure mode."
        )
    if not writer.poll_camera():  # The profile may have switched during the snapshot of `read_infrared_mode`.
        raise CamtunerError("Not applied: the camera's settings changed during the import. Run it again.")
    _replace_baseline(writer, profile.owner, profile.first, "Your settings were imported.")
    imported_text = format_values(writer.ownership.baseline)
    message = f"The camera has the imported settings, {imported_text}. It had {format_values(ownership.values)}."
    if entry.other_profiles:
        message += " The file also holds another profile. Import it again while that one is active."
    return message


def _replace_baseline(writer: SettingsWriter, baseline: Values, first_values: Values, reason: str) -> None:
    """Makes `baseline` the baseline of the active profile, and writes it to the camera.

    Raises `CamtunerError` if those values appear to belong to an inactive profile.
    """
    levels_percent = writer.device.get_adjustment(writer.ownership.baseline)
    has_default_levels = levels_percent == NEUTRAL_ADJUSTMENT
    if updates.find_conflicting_profile(writer.ownership, baseline, has_default_levels=has_default_levels):
        forget_command = format_resolve_command(writer.record, "--forget-inactive")
        raise CamtunerError(
            f"Not applied: {format_values(baseline)} seem to belong to a profile that is not active now. Run this "
            f"while that profile is active. If the camera has only one profile, first run {forget_command}."
        )
    if is_paused_by_keep(writer.record.pause):  # Its reason says that the baseline is the kept one.
        pause_record = start_pause(writer.record.pause, create_indefinite_pause(ReasonCode.RESTORE_REQUESTED))
        writer.saver.record = replace(writer.record, pause=pause_record)
    writer.apply_baseline_decision(updates.set_baseline(writer.ownership, baseline, first_values), reason)


def _parse_value(name: str, text: str, candidates: tuple[Value | None, ...], control: Control) -> Value:
    """Parses the user's `text` as a value of the control `name`. Raises `InvalidInputError` if it is illegal.

    Each of `candidates` was read from the camera, so it is legal even if `control` does not list it.
    """
    for candidate in candidates:
        if candidate is not None and str(candidate).removesuffix(" s").lower() == text.removesuffix(" s").lower():
            return candidate
    value = control.normalize_value(int(text) if text.isdecimal() else text)
    if value is None:
        minimum, maximum = control.bounds
        raise InvalidInputError(
            f"This camera cannot take a {name} of '{text}'. Give a value from {minimum} to {maximum}."
        )
    return value
