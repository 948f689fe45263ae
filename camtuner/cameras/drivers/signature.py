"""The digest that `Camera.get_signature` returns."""

import hashlib
import json
from collections.abc import Mapping

DIGEST_SIZE_BYTES = 6


def compute_signature(fields: Mapping[str, object]) -> str:
    """Returns a digest of the fields that the camera reports, or "" if every value is None or empty."""
    reported_fields = {name: value for name, value in fields.items() if value not in (None, "")}
    if not reported_fields:
        return ""
    serialized_fields = json.dumps(reported_fields, sort_keys=True)
    return hashlib.blake2s(serialized_fields.encode(), digest_size=DIGEST_SIZE_BYTES).hexdigest()
