"""Reads and validates a configuration file. Error messages never quote a line, since it could contain a secret."""

import difflib
import json
import os
import re
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from camtuner.config.camera import ACCESS_KEYS, CameraConfig, Region
from camtuner.config.caps import Caps
from camtuner.config.defaults import INHERITABLE_KEYS, apply_defaults
from camtuner.config.empty_values import EmptyValueError, check_write_keys
from camtuner.config.location import DecimalCommaError, Location, check_decimal_commas
from camtuner.config.schema import Config
from camtuner.config.section import LocalPath, Section
from camtuner.config.servers import FrigateConfig, Login, MqttConfig, NatsConfig
from camtuner.core.errors import InvalidInputError

MAX_FILE_SIZE_KB = 256
DEFAULT_MQTT_VARIABLE = "CAMTUNER_DEFAULT_MQTT"
"""The environment variable in which the add-on provides, as JSON, the `mqtt` section for a file that has none."""
SECTION_TYPES: dict[str, type[Section]] = {
    "cameras": CameraConfig,
    "caps": Caps,
    "ignore": Region,
    "location": Location,
    "nats": NatsConfig,
    "rtsp_login": Login,
    "mqtt": MqttConfig,
    "frigate": FrigateConfig,
}
"""The model of each nested section, by its key."""
MESSAGES_BY_ERROR_TYPE = {
    "model_type": "it should be a set of `key: value` lines. Check the indentation, and the space after each colon",
    "dict_type": "it should be a set of `key: value` lines",
    "tuple_type": "it should be a list: [a, b], or items that each start with `- `",
    "missing": "it is missing. Add it",
}
"""Replacements for pydantic's messages, which describe Python types instead of YAML syntax."""


class _ConfigLoader(yaml.SafeLoader):
    """A YAML loader that leaves numbers and booleans as strings, for the schema to convert.

    A camera name such as 007 or `no` is therefore preserved.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    yaml_constructors: ClassVar[dict[Any, Any]] = {
        tag: constructor
        for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Builds a mapping with lower-case keys and without null values. Raises a YAML error for a duplicate key."""
        seen_keys = set()
        node_pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        for key_node, _ in node_pairs:
            if isinstance(key_node, yaml.ScalarNode):
                key_node.value = key_node.value.lower()
                if key_node.value in seen_keys:
                    message = f"`{key_node.value}` is given twice"
                    raise yaml.MarkedYAMLError(problem=message, problem_mark=key_node.start_mark)
                seen_keys.add(key_node.value)
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value is not None}


class _StrictLoader(_ConfigLoader):
    """A `_ConfigLoader` that also rejects an empty value where the default would permit more writes, and a
    decimal comma in `location`.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Builds a mapping as the base class does, and raises `EmptyValueError` or `DecimalCommaError`."""
        mapping = super().construct_mapping(node, deep)
        check_write_keys(node)
        check_decimal_commas(node)
        return mapping


def load_config(path: Path) -> Config:
    """Reads the YAML file at `path` and returns the validated `Config`. Raises `InvalidInputError` if that fails."""
    return parse_config(read_config(path), path)


def read_config(path: Path) -> bytes:
    """Returns the bytes of the file at `path`. Raises `InvalidInputError` if it is unreadable or too large."""
    try:
        with path.open("rb") as file:
            data = file.read(1024 * MAX_FILE_SIZE_KB + 1)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read {path} ({error.strerror}). Name the configuration with --config."
        ) from None
    if len(data) > 1024 * MAX_FILE_SIZE_KB:
        raise InvalidInputError(f"{path} is over {MAX_FILE_SIZE_KB} kB. Check that it is the configuration file.")
    return data


def parse_config(data: bytes, path: Path) -> Config:
    """Parses the YAML in `data` and returns the validated `Config`. Raises `InvalidInputError` with the most relevant
    error.

    `path` names the file in messages, and relative paths in `data` are resolved against its directory. Without an
    `mqtt` section, the result has that of `read_default_mqtt`.
    """
    try:
        document = yaml.load(data, _StrictLoader) or {}
        if message := _find_defaults_error(document):
            raise InvalidInputError(f"{path}: {message}.")
        config = Config.model_validate(apply_defaults(document), context={"config_directory": path.absolute().parent})
        return config.model_copy(update={"mqtt": config.mqtt or read_default_mqtt()})
    except (EmptyValueError, DecimalCommaError) as error:
        raise InvalidInputError(f"{path}, {error}") from None
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else "?"
        # PyYAML's messages about aliases, tags and anchors quote the value, which may be a password.
        is_value_quoted = re.search("alias|tag|anchor", error.problem or "") and "given twice" not in str(error.problem)
        message = "a value that starts with !, * or & needs quotes" if is_value_quoted else error.problem
        raise InvalidInputError(
            f"{path}, line {line_number}: {message}. Correct the YAML there; indent with spaces."
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InvalidInputError(f"{path} is not YAML text. Save it as plain text, in UTF-8.") from None
    except ValidationError as error:
        message = _correct_inherited_key_path(describe_validation_error(error), document)
        raise InvalidInputError(f"{path}: {message}.") from None


def read_default_mqtt() -> MqttConfig | None:
    """Returns the `mqtt` section in `DEFAULT_MQTT_VARIABLE`, or None if that variable is not set."""
    section_json = os.environ.get(DEFAULT_MQTT_VARIABLE)
    return MqttConfig.model_validate_json(section_json) if section_json else None


def _find_defaults_error(document: Any) -> str | None:
    """Returns an error message if the configuration's `defaults` section is not a mapping, or has a key that cameras
    cannot inherit. Otherwise returns None.
    """
    defaults = document.get("defaults", {}) if isinstance(document, dict) else {}
    if not isinstance(defaults, dict):
        return f"defaults: {MESSAGES_BY_ERROR_TYPE['model_type']}"
    invalid_keys = [str(key) for key in defaults if key not in INHERITABLE_KEYS]
    if not invalid_keys:
        return None
    key = invalid_keys[0]
    if key in CameraConfig.model_fields:
        return f"defaults.{key}: each camera has its own value. Move the key to the camera's entry"
    return f"defaults.{key}: {_describe_unknown_key(key, CameraConfig, INHERITABLE_KEYS)}"


def _correct_inherited_key_path(message: str, document: Any) -> str:
    """Returns the validation error `message` with its prefix `cameras[N]` replaced by `defaults` if the camera
    inherited the invalid key, and otherwise unchanged.
    """
    match = re.match(r"cameras\[(\d+)]\.(\w+)", message)
    if match is None:
        return message
    camera_index = int(match[1])
    key = match[2]
    if key in document.get("defaults", {}) and key not in document["cameras"][camera_index]:
        return f"defaults{message[match.start(2) - 1 :]}"
    return message


def read_restore_config(path: Path) -> tuple[Path | None, list[CameraConfig]]:
    """Reads what a restore needs from a configuration file that may be invalid.

    Returns the state directory, or None if the file yields none, and each camera whose `ACCESS_KEYS` are valid.
    """
    context = {"config_directory": path.absolute().parent}
    try:
        data = read_config(path)
    except InvalidInputError:
        return None, []
    # A syntax error anywhere makes the whole file unparsable, so the `state_dir` line alone is the fallback.
    text = data.decode(json.detect_encoding(data), "replace")
    state_directory_lines = re.findall(r"(?im)^\ufeff?state_dir *:.*", text)
    mappings = map(_parse_mapping, [data, *state_directory_lines])
    document = apply_defaults(next(filter(None, mappings), {}))

    cameras = []
    entries = document["cameras"] if isinstance(document.get("cameras"), list) else ()
    for entry in entries:
        with suppress(ValidationError, AttributeError):
            access_entry = {key: value for key, value in entry.items() if key in ACCESS_KEYS}
            cameras.append(CameraConfig.model_validate(access_entry, context=context))
    with suppress(ValidationError):
        state_directory = TypeAdapter(LocalPath).validate_python(document.get("state_dir"), context=context)
        return state_directory, cameras
    return None, cameras


def _parse_mapping(data: bytes | str) -> dict[str, Any]:
    """Parses `data` as YAML. Returns an empty dict if it is invalid or is not a mapping."""
    with suppress(yaml.YAMLError, RecursionError):
        document = yaml.load(data, _ConfigLoader)
        return document if isinstance(document, dict) else {}
    return {}


def describe_validation_error(error: ValidationError) -> str:
    """Returns a message of the form `key.path: explanation` for the most relevant failure in `error`."""
    # Causes rank before consequences: an invalid item also makes its list too short, and a misspelt key also makes
    # the correct key missing.
    ranks = {"extra_forbidden": -1, "missing": 1, "too_short": 2}
    details = min(error.errors(), key=lambda candidate: ranks.get(candidate["type"], 0))
    return _format_error_details(details)


def _format_error_details(details: ErrorDetails) -> str:
    """Formats one pydantic error as `key.path: explanation`."""
    location = [part for part in details["loc"] if part != "[key]"]
    keys = [part for part in location if isinstance(part, str)]
    key_path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    if details["type"] == "extra_forbidden":
        section_type = SECTION_TYPES[keys[-2]] if len(keys) > 1 else Config
        explanation = _describe_unknown_key(keys[-1], section_type)
    else:
        message = details["msg"].removeprefix("Value error, ")
        message = message.replace("Tuple", "The list").replace(" after validation", "")
        explanation = MESSAGES_BY_ERROR_TYPE.get(details["type"], message[0].lower() + message[1:])
    return f"{key_path.lstrip('.')}: {explanation}" if key_path else explanation


def _describe_unknown_key(key: str, section_type: type[Section], valid_keys: list[str] | None = None) -> str:
    """Returns an error message for an unknown `key`, with suggestions from `valid_keys` or from `section_type`."""
    if key == "password":
        return "passwords are kept out of this file. Use `password_env`, `password_file` or `password_credential`"
    if key in CameraConfig.model_fields and section_type is Config:
        return "this key belongs to a camera. Indent it under one of `cameras`"
    if not valid_keys:
        valid_keys = list(section_type.model_fields)
        if section_type is Config:
            valid_keys.append("defaults")
    if similar_keys := difflib.get_close_matches(key, valid_keys, 1):
        return f"there is no such key. Did you mean `{similar_keys[0]}`? Rename or remove it"
    return f"there is no such key. Use one of: {', '.join(valid_keys)}"
