"""The `location` section, from which the sunrises and sunsets in `hours` are computed."""

import re
from typing import Self

import yaml
from pydantic import Field, ValidationInfo, field_validator, model_validator

from camtuner.config.section import Section

LOCATION_EXAMPLE = "`location: {latitude: 40.71, longitude: -74.01}`"
DECIMAL_COMMA_MESSAGE = "it has a decimal comma. Use a decimal point, as in 40.71"
COORDINATE_PATTERN = re.compile(r"([+-]?)\s*(\d+(?:\.\d*)?|\.\d+)\s*[°º]?\s*([NSEW]?)")
HEMISPHERES_BY_KEY = {"latitude": ("N", "S"), "longitude": ("E", "W")}
"""The letters of each coordinate's positive and negative hemisphere."""


class DecimalCommaError(Exception):
    """A coordinate in a YAML flow mapping has a decimal comma. The message starts with the line number."""


class Location(Section):
    """A position in degrees north and east. It is private, so `repr` and the error messages omit the values."""

    latitude: float = Field(repr=False)
    """Decimal degrees from -90 to 90. South is negative, or is written as in `33.87 S`."""
    longitude: float = Field(repr=False)
    """Decimal degrees from -180 to 180. West is negative, or is written as in `74.01 W`."""

    @model_validator(mode="before")
    @classmethod
    def _check_mapping(cls, value: object) -> object:
        """Returns `value`. Raises `ValueError` for a string or a list, in which the coordinates' order is ambiguous."""
        if isinstance(value, str | list):
            raise ValueError(f"it should name both coordinates, as in {LOCATION_EXAMPLE}")
        return value

    @field_validator("latitude", "longitude", mode="before")
    @classmethod
    def _parse_coordinate(cls, value: object, info: ValidationInfo) -> object:
        """Converts text such as `-74.01` or `74.01° W` to signed degrees, or raises `ValueError`."""
        if not isinstance(value, str):
            return value
        text = re.sub("[\u2212\u2013]", "-", value).strip().upper()
        match = COORDINATE_PATTERN.fullmatch(text.replace(",", "."))
        if not match:
            raise ValueError("it should be one number in decimal degrees, such as 40.71, -74.01 or 74.01 W")
        if "," in text:
            raise ValueError(DECIMAL_COMMA_MESSAGE)
        sign, degrees, hemisphere = match.groups()
        positive_hemisphere, negative_hemisphere = HEMISPHERES_BY_KEY[str(info.field_name)]
        if hemisphere not in ("", positive_hemisphere, negative_hemisphere):
            raise ValueError(
                f"it should end in {positive_hemisphere} or {negative_hemisphere}, not {hemisphere}. "
                "Check whether `latitude` and `longitude` are swapped"
            )
        if sign and hemisphere:
            raise ValueError(f"it has both a sign and the letter {hemisphere}. Remove one")
        is_negative = sign == "-" or hemisphere == negative_hemisphere
        return -float(degrees) if is_negative else float(degrees)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        """Raises `ValueError` if a coordinate is out of range, and says so if swapping them would correct that."""
        if 90 < abs(self.latitude) <= 180 and abs(self.longitude) <= 90:
            raise ValueError("`latitude` is outside -90 to 90, so it seems to be swapped with `longitude`. Swap them")
        if abs(self.latitude) > 90:
            raise ValueError("`latitude` should be from -90 to 90 degrees. South is negative")
        if abs(self.longitude) > 180:
            raise ValueError("`longitude` should be from -180 to 180 degrees. West is negative")
        return self


def check_decimal_commas(node: yaml.MappingNode) -> None:
    """Raises `DecimalCommaError` if the `location` in `node` has a key that starts with a digit.

    YAML reads `{latitude: 40,71}` as a latitude of 40 and an empty key `71`, which the loader would drop.
    """
    for key_node, value_node in node.value:
        if key_node.value != "location" or not isinstance(value_node, yaml.MappingNode):
            continue
        if value_node.flow_style and any(str(child.value)[:1].isdigit() for child, _ in value_node.value):
            raise DecimalCommaError(f"line {key_node.start_mark.line + 1}: location: {DECIMAL_COMMA_MESSAGE}.")
