"""Applies the `defaults` section, whose keys every camera inherits unless its entry overrides them."""

from typing import Any

from camtuner.config.camera import FRAME_SOURCES, CameraConfig

PASSWORD_KEYS = {"password_env", "password_file", "password_credential"}
EXCLUSIVE_KEY_GROUPS = (PASSWORD_KEYS, {"ca_file", "certificate_sha256"}, set(FRAME_SOURCES))
"""Groups of mutually exclusive keys. A camera that sets one key of a group inherits no other key of that group."""
INHERITABLE_KEYS = [key for key in CameraConfig.model_fields if key not in ("name", "url", "channel", "frigate_name")]
"""The camera keys that `defaults` may contain. The excluded keys identify one camera."""


def apply_defaults(document: Any) -> Any:
    """Returns the parsed YAML `document` with its `defaults` section merged into each camera entry.

    Values of the wrong type are passed through, so that schema validation reports them.
    """
    defaults = document.get("defaults") if isinstance(document, dict) else None
    if not isinstance(defaults, dict):
        return document
    merged_document = {key: value for key, value in document.items() if key != "defaults"}
    entries = document.get("cameras")
    if isinstance(entries, list):
        merged_document["cameras"] = [
            _merge_entry(entry, defaults) if isinstance(entry, dict) else entry for entry in entries
        ]
    return merged_document


def _merge_entry(entry: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Returns a camera's `entry` with the keys that it inherits from `defaults`. `caps` is merged key by key."""
    excluded_keys = {key for group in EXCLUSIVE_KEY_GROUPS if group & entry.keys() for key in group}
    has_password = bool(PASSWORD_KEYS & (entry | defaults).keys())
    if not has_password:
        # The camera has no login, and the schema rejects a username without a password.
        excluded_keys.add("username")
    inherited_values = {key: value for key, value in defaults.items() if key not in excluded_keys}
    merged_entry = inherited_values | entry
    if isinstance(inherited_values.get("caps"), dict) and isinstance(entry.get("caps"), dict):
        merged_entry["caps"] = inherited_values["caps"] | entry["caps"]
    return merged_entry
