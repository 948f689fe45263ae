"""Rejects an empty value for a key that decides whether camtuner writes. Elsewhere an empty value means the default.

Each of these keys restricts writes, so its default would turn an unfinished restriction into a permission.
"""

import yaml

EXAMPLES_BY_WRITE_KEY = {
    "mode": "observe",
    "hours": "[22:00-06:00]",
    "conditions": "[night]",
    "locked": "[shutter]",
    "writes_per_day": "20",
    "least_gain_points": "5",
    "channel": "2",
}
"""The keys that decide whether, when, what or where camtuner writes, each with a valid value."""
LIMIT_SECTION_KEYS = ("ranges", "caps")
"""The sections whose keys restrict writes. A section without keys states no restriction, so it may be empty."""


class EmptyValueError(Exception):
    """A key that restricts writes has no value. The message starts with the line number."""

    def __init__(self, key_node: yaml.Node, key_path: str, remedy: str) -> None:
        super().__init__(
            f"line {key_node.start_mark.line + 1}: `{key_path}` has no value, and it limits what camtuner writes to "
            f"the camera. {remedy}, or remove the key."
        )


def check_write_keys(node: yaml.MappingNode) -> None:
    """Raises `EmptyValueError` if a key of `node` that restricts writes, or one in its limit sections, has no value."""
    for key_node, value_node in node.value:
        key = key_node.value
        if key in EXAMPLES_BY_WRITE_KEY and _is_empty(value_node):
            raise EmptyValueError(key_node, key, f"Give one, as in `{key}: {EXAMPLES_BY_WRITE_KEY[key]}`")
        if key in LIMIT_SECTION_KEYS and isinstance(value_node, yaml.MappingNode):
            for limit_key_node, limit_node in value_node.value:
                if _is_empty(limit_node):
                    raise EmptyValueError(limit_key_node, f"{key}.{limit_key_node.value}", "Give one")


def _is_empty(node: yaml.Node) -> bool:
    """Returns whether `node` is null or a blank string. An empty list is an explicit value."""
    return isinstance(node, yaml.ScalarNode) and (node.tag.endswith(":null") or not node.value.strip())
