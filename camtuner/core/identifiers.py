"""Converts users' names to identifiers that contain only safe characters."""

import hashlib
import re


def to_safe_id(name: str) -> str:
    """Returns `name` in a form that is safe as an MQTT topic level or a directory name.

    Unsafe characters become `_`. A hash of `name` is then appended, so that different names stay different.
    """
    sanitized_name = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    if sanitized_name == name:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"{sanitized_name}_{digest[:6]}"
