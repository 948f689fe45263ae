"""Describes the ownership problems that a restore cannot resolve, and the commands that resolve them."""

import shlex

from camtuner.core.controls.formatting import format_distinct_values, format_setting_name, format_values
from camtuner.core.controls.values import Value, get_control_id
from camtuner.store.records import CameraRecord

MAX_LISTED_PROFILE_COUNT = 3


def describe_ambiguities(record: CameraRecord) -> list[str]:
    """Returns one message for each control whose baseline is not certain, and a note if the ambiguity will recur."""
    messages = [
        _describe_ambiguity(record, key, candidates) for key, candidates in record.ownership.ambiguous_controls.items()
    ]
    if messages and record.ownership.has_identical_profiles:
        messages.append(
            "The day and night profiles may have identical settings, so give the value for the one that is active "
            "now. camtuner asks again until their settings differ: to end that, change one setting in one profile."
        )
    return messages


def describe_unreachable_values(record: CameraRecord) -> list[str]:
    """Returns messages about tuned values that remain in inactive profiles or in controls that are not reported."""
    ownership = record.ownership
    forget_command = format_resolve_command(record, "--forget-inactive")
    messages = []
    if ownership.unrestored_inactive_values:
        listed_values = ownership.unrestored_inactive_values[:MAX_LISTED_PROFILE_COUNT]
        value_text = "; or ".join(map(format_values, listed_values))
        remedy = (
            "camtuner can write only to the active profile. Leave the daemon running until the camera switches "
            "profile, or switch it on the camera's own page and run `camtuner restore`."
        )
        if all(history.active.is_confirmed for history in ownership.plausible_histories):
            messages.append(
                f"Of its day and night profiles, the inactive one may still hold camtuner's {value_text}. {remedy}"
            )
        else:
            messages.append(
                f"If it has day and night profiles, the inactive one may still hold camtuner's {value_text}. {remedy} "
                f"If the camera has only one profile, run {forget_command}."
            )
    if hidden_values := ownership.unrestored_hidden_values:
        name_text = " and ".join(map(format_setting_name, hidden_values))
        reasons = record.identity.untunable_reasons
        hidden_reasons = (reasons[name] for name in map(get_control_id, hidden_values) if name in reasons)
        sentences = [
            f"The camera no longer shows {name_text}, and may still hold camtuner's value there.",
            "If you changed a mode on the camera's own page, select the earlier mode and run `camtuner restore`.",
            f"If the camera will never show it again, run {forget_command}.",
            *dict.fromkeys(hidden_reasons),
        ]
        messages.append(" ".join(sentences))
    return messages


def describe_unresolved(record: CameraRecord) -> list[str]:
    """Returns messages about all ambiguous baselines and all tuned values that a restore cannot reach."""
    return describe_ambiguities(record) + describe_unreachable_values(record)


def _describe_ambiguity(record: CameraRecord, key: str, candidates: tuple[Value | None, ...]) -> str:
    """Returns a message with one command for each of the `candidates` for a baseline. None is a value never read."""
    name = format_setting_name(key)
    known_values = [value for value in candidates if value is not None]
    value_texts = format_distinct_values(key, known_values)
    choices = [
        f"If yours is {text}, run {_format_choice(record, key, value)}."
        for value, text in zip(known_values, value_texts, strict=True)
    ]
    if None not in candidates:
        return " ".join([f"camtuner cannot tell whether your {name} is {' or '.join(value_texts)}.", *choices])
    cause = f"A write of {name} may have reached this profile before camtuner had read your value."
    command = format_resolve_command(record, f"{key}=VALUE")
    remedy = f"{'Otherwise run' if choices else 'Run'} {command}, with your own value in place of VALUE."
    return " ".join([cause, *choices, remedy])


def _format_choice(record: CameraRecord, name: str, value: Value) -> str:
    """Returns the `camtuner resolve` command that selects `value` as the baseline of the control `name`."""
    return format_resolve_command(record, f"{name}={str(value).removesuffix(' s')}")


def format_resolve_command(record: CameraRecord, argument: str) -> str:
    """Returns the `camtuner resolve` command line with `argument` for the camera of `record`, in backticks."""
    return f"`{shlex.join(['camtuner', 'resolve', '--camera', record.identity.name, argument])}`"
