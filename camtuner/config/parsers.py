"""Parses and normalizes single values of the configuration file, for the validators of its schema."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import AfterValidator, ValidationInfo

from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.errors import InvalidInputError
from camtuner.core.times import parse_time

MAX_SHUTTER_S = 2
ONVIF_PATH = "/onvif/device_service"


def resolve_config_path(path: Path, info: ValidationInfo) -> Path:
    """Returns `path` with `~` expanded, resolved against the configuration file's directory or else the working
    directory. Raises `ValueError` if it contains a null character.
    """
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character. In double quotes, write each backslash twice")
    config_directory = (info.context or {}).get("config_directory", Path.cwd())
    return Path(config_directory, os.path.expanduser(path))  # noqa: PTH111 (unlike Path.expanduser, it never raises)


def normalize_keyword(value: object) -> object:
    """Converts a string to lower case, and "color" to "colour". Returns a value of any other type unchanged."""
    return value.lower().replace("color", "colour") if isinstance(value, str) else value


def split_commas(value: object) -> object:
    """Splits a comma-separated string into a list. Returns a value of any other type unchanged."""
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def parse_range_bounds(control: object, bounds: object) -> object:
    """Returns the `bounds` of one entry of `ranges` as sorted seconds for the shutter, and as percentages otherwise
    (off is 0, on is 100). Raises `ValueError` for an invalid bound.

    A value that is not a list is passed through, so that schema validation reports it.
    """
    if not isinstance(bounds, list | tuple):
        return bounds
    if control == "shutter":
        # [1/30, 1/120] looks ascending although it is descending, so both orders are accepted.
        times_s = sorted(map(parse_shutter_s, bounds))
        if max(times_s, default=0) > MAX_SHUTTER_S:
            raise ValueError("a shutter time is in seconds, and should look like 1/30")
        return times_s
    bound_texts = [str(bound).strip().lower() for bound in bounds]
    if control in ("wdr", "defog"):
        if not set(bound_texts) <= {"off", "on"}:
            raise ValueError(f"the range of {control} should be made of off and on")
        return [100 if text == "on" else 0 for text in bound_texts]
    if not all(re.fullmatch(r"(100|\d?\d)(\.0*)?", text) for text in bound_texts):
        raise ValueError(f"the range of {control} should be two whole numbers from 0 to 100")
    return bound_texts


def create_validator(normalize: Callable[[str], str]) -> AfterValidator:
    """Returns a pydantic validator that calls `normalize`, and converts its `InvalidInputError` to `ValueError`."""

    def validate_text(text: str) -> str:
        """Returns `normalize(text)`, and re-raises its `InvalidInputError` as `ValueError`, for pydantic."""
        try:
            return normalize(text)
        except InvalidInputError as error:
            raise ValueError(str(error).rstrip(".")) from None

    return AfterValidator(validate_text)


def create_url_validator(example: str) -> AfterValidator:
    """Returns a pydantic validator that checks and normalizes an HTTP(S) base URL. Its errors suggest `example`."""

    def validate_url(text: str) -> str:
        """Returns the HTTP(S) base URL `text` with a lower-case host, and without a trailing slash or ONVIF service
        path.

        Raises `ValueError` if it is malformed, or contains credentials, a query, a fragment or an `axis-cgi` path.
        """
        if "@" in text:
            raise ValueError("it must not hold a login. Use `username`, and `password_env` or `password_file`")
        format_error = ValueError(f"it should look like {example}")
        try:
            url = urlsplit(text)
            is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            raise format_error from None
        if not is_valid or url.query or url.fragment or re.search(r"\s|axis-cgi", text):
            raise format_error
        base_path = url.path.rstrip("/").removesuffix(ONVIF_PATH)
        return f"{url.scheme}://{url.netloc.lower()}{base_path}"

    return AfterValidator(validate_url)


def parse_time_span(text: object) -> tuple[int, int]:
    """Parses a span such as `20:00-06:00`, and returns its start and end in seconds since midnight.

    Raises `ValueError` unless it is two different times of day.
    """
    time_texts = re.split(r"\s*(?:[-\u2013]|\bto\b)\s*", str(text).replace("24:00", "00:00"))
    if len(time_texts) == 2:
        with suppress(InvalidInputError):
            start_s = parse_time(time_texts[0])
            end_s = parse_time(time_texts[1])
            if start_s != end_s:
                return start_s, end_s
    raise ValueError("it should be two different times of day, such as 20:00-06:00")
